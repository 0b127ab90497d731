# Lambda, word representations and text corpora together. The job defines `wikipedia` in data.corpora.
format: 1
model.words: {choices: [one_hot, glove, one_hot+glove]}
text.corpora: {choices: [[captions], [captions, wikipedia]]}
model.lambda: {linear: [0, 1], step: 0.1, when: {model.kind: lstm_c}}

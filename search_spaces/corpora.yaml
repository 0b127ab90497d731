# The job defines `wikipedia` in data.corpora.
format: 1
text.corpora: {grid: [[captions], [captions, wikipedia]]}

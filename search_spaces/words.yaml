format: 1
model.words: {grid: [one_hot, glove, one_hot+glove]}

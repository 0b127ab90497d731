# Where the paper's curve starts, peaks, begins to fall, has fallen and ends.
format: 1
model.lambda: {choices: [0, 0.2, 0.6, 0.8, 1]}

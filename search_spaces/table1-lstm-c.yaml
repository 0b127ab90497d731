format: 1
model.lambda: {choices: [0, 0.2, 0.6]}

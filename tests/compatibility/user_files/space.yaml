format: 1
model.lambda: {grid: [0.2, 0.6]}

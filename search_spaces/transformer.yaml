# For model.kind: transformer with train.imagined. Each trial trains anew.
format: 1
model.transformer.regions: {grid: [0, 3]}
model.transformer.label_smoothing: {grid: [0, 0.1]}
train.imagined.noise: {grid: [0.5, 1.0]}

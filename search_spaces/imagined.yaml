# For a job with train.imagined. Each trial trains anew.
format: 1
train.imagined.noise: {linear: [0.1, 1.0], step: 0.05}
train.imagined.ridge: {choices: [0.1, 0.3, 1, 3, 10]}
train.imagined.weight: {linear: [0.15, 0.6], step: 0.05}

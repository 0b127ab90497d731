format: 1
train.rate: {choices: [0.002, 0.005, 0.012]}

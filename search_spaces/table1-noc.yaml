# How fast the image classifier learns decides how much NOC trusts it, as lambda does for LSTM-C.
format: 1
model.noc.image_rate: {choices: [0.3, 1, 3]}

# The whole pipeline on generated scenes, in a few minutes on two cores.
format: 1
name: demo
description: LSTM-C against lambda, and LRCN, on generated scenes of coloured shapes
data:
  paired: {kind: scenes, scenes: 1200}
  held_out: [star, heart, ring]
backbone: {name: timm/resnet18.a1_in1k, image_size: 128, fit: squash, grid: 4}
detector:
  train: {epochs: 20, batch_size: 32, rate: 0.01, clip: null}
text:
  train: {epochs: 6, batch_size: 64, rate: 0.01}
model: {kind: lstm_c, words: one_hot, embedding: 32, hidden: 64, dropout: 0.1}
train: {epochs: 6, batch_size: 64, text_batch_size: 32, rate: 0.01}
evaluate: {test: all}
rows:
  LRCN: {model.kind: lrcn}
  LSTM-C: {sweep.space: lambda.yaml}

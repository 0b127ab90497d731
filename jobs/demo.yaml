# The whole pipeline on generated scenes, in a few minutes on two cores.
format: 1
name: demo
description: The paper's models and a transformer, on generated scenes of coloured shapes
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
  Transformer:  # rows start in this order, and this one takes the longest
    model: {kind: transformer, transformer: {width: 64, regions: 4, dropout: 0, image_dropout: 0.1}}
    train: {epochs: 12, keep: last, optimizer: adamw, rate: 0.004, warm_up: 30}
    train.imagined: {batch_size: 32, weight: 0.5, noise: 0.5, ridge: 0.3}
    decode:
      method: constrained
      constraints: {max_objects: 2, forbid_below: 0.3}
      beam_size: 8
      length_penalty: 1.0
      ban_repeats: 3
      consensus: true
      temperature: 1.0
  LRCN: {model.kind: lrcn}
  NOC: {model.kind: noc}
  Other references: {model.kind: human}
  LSTM-C: {sweep.space: lambda.yaml}

# Held-out Flickr8k at a size for two CPU cores. Settings were chosen on validation.
format: 1
description: LSTM-C on held-out Flickr8k
data:
  paired: {kind: flickr8k, root: flickr8k}
  held_out: heldout-flickr8k
  glove: glove/glove.6B.50d*
backbone: {name: facebook/dinov2-small, fit: squash, grid: 8}
detector:
  train: {epochs: 5, batch_size: 64, rate: 0.01, clip: null}
lexical:
  dropout: 0.3
  train: {epochs: 8, batch_size: 64, rate: 0.001, clip: null}
text:
  train: {epochs: 3, rate: 0.004}
model: {kind: lstm_c, lambda: 0.2, words: one_hot+glove, embedding: 64, hidden: 192, dropout: 0.2}
train: {epochs: 2, rate: 0.002, text_batch_size: 32}

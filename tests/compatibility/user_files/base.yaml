# The files in this folder are a user's, written for commit a52e8fb. They must run unchanged, so never update them.
format: 1
data:
  paired: {kind: coco, root: scenes}
  held_out: [star, ring]
  glove: vectors.txt
backbone: {name: timm/test_resnet, weights: random, image_size: 64, fit: squash, grid: 2}
detector:
  train: {epochs: 3, batch_size: 32, rate: 0.02}
text:
  min_count: 2
  train: {epochs: 1, batch_size: 32, rate: 0.02}
model: {embedding: 16, hidden: 32, dropout: 0.0}
train: {epochs: 2, batch_size: 32, text_batch_size: 16, rate: 0.02}
evaluate: {resamples: 100}

# coco-table1's captioners on a CPU, with its VGG-16 features, optimisers, rates and loss scales. Only the data, the
# detector, sizes, batches and numbers of steps differ, so a paper-scale setting that does not learn shows here first.
format: 1
name: flickr8k-paper
extends: coco-table1.yaml
description: The four models with VGG-16 and the paper-scale training settings, on held-out Flickr8k
data:
  paired:
    kind: flickr8k
    root: flickr8k
    year: null
    splits:
      val: flickr8k/Flickr8k_text/Flickr_8k.devImages.txt
      test: flickr8k/Flickr8k_text/Flickr_8k.testImages.txt
  held_out: heldout-flickr8k
  glove: glove/glove.6B.50d*
# Fine-tuning VGG would take weeks here. This detector is a linear layer on the frozen fc7, which is its one region.
backbone.grid: 1
detector:
  finetune: null
  bias: null
  loss_weight: 1
  train: {epochs: 10, max_steps: null, batch_size: 64, optimizer: adam, rate: 0.001, weight_decay: 0, schedule: cosine}
lexical:
  concepts: null
  train: {batch_size: 32}
text:
  train: {epochs: 2, batch_size: 16}
model: {embedding: 48, hidden: 128}
train: {epochs: 2, batch_size: 16, text_batch_size: 8}
rows:
  LRCN:
    model: {kind: lrcn, words: one_hot, dropout: 0}
    train: &authors {schedule: step, step_every: 2000, weight_decay: 0}
    train.patience: null
  DCC:
    model: {kind: dcc, words: one_hot}
    text.train: {schedule: step, step_every: 2500}
    train: *authors
    train.patience: null
  NOC (one-hot+GloVe):
    model: {kind: noc, dropout: 0, noc: {image_rate: 0.1}}
    text.train: {schedule: step, step_every: 2500}
    train:
      patience: null
      batch_size: 8
      text_batch_size: 8
      image_batch_size: 4
      rate: 4e-5
      clip: null
      schedule: step
      step_every: 10000
      weight_decay: 0
  LSTM-C (one-hot+GloVe):
    model: {embedding: 200, hidden: 320}
    text.train: {epochs: 3, batch_size: 32}
    train: {batch_size: 32}

# coco-table1's optimisers, rates, loss scales and fine-tuned detector, on a CPU. Only the data, the backbone, sizes,
# batches and numbers of steps differ, so a paper-scale setting that does not learn shows here first.
format: 1
name: flickr8k-paper
extends: coco-table1.yaml
description: The four models with the paper-scale training settings, on held-out Flickr8k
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
# SGD's steps grow with the square of the features' norm, which with the a1_in1k weights is a twelfth of these weights'.
# The regions are cached only so that `detector.finetune=null` can be compared.
backbone: {name: timm/resnet18.tv_in1k, image_size: 160, grid: 5}
detector:
  finetune: {image_size: 160}
  train: {step_every: 16000}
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
    text.train: {epochs: 6, schedule: step, step_every: 5000}
    train:
      epochs: 5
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
    train: {epochs: 14, batch_size: 32}

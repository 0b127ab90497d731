# Held-out MSCOCO at the paper's scale. docs/models.md says where each setting comes from.
format: 1
description: LSTM-C on held-out MSCOCO, with the paper's settings
data:
  paired:
    kind: coco
    root: coco2014
    year: 2014
    splits:
      val: dcc-lists/coco2014_cocoid.val_val.txt
      test: dcc-lists/coco2014_cocoid.val_test.txt
  held_out: heldout-coco
  glove: glove/glove.6B.300d.txt
# No regions are cached: the fine-tuned detector reads the pixels.
backbone: {name: torchvision/vgg16, layer: fc7, grid: 0}
detector:
  bias: -6.58
  dropout: 0.5
  loss_weight: 0.02  # its authors' 20, which goes with a mean over the 1,000 words
  finetune: {from_block: 3, image_size: 565, fit: pad, head_rate: 10, mirror: true}
  # Its authors' 240,000 images, one a step, in batches of 16 that move the weights as far for each image.
  train:
    epochs: 3
    max_steps: 15000
    batch_size: 16
    optimizer: sgd
    rate: 3.7e-3
    momentum: 0.85
    weight_decay: 5e-4
    clip: null
    schedule: step
    step_every: 5000
    step_factor: 0.1
lexical:
  concepts: dcc-lists/lexicalList_parseCoco_JJ100_NN300_VB100.txt
  dropout: 0.5
  train: {epochs: 10, batch_size: 128, rate: 3e-4, clip: null}
# The captioners' rates go with the loss of the original Caffe models: 20 times the mean over tokens.
text:
  train: {epochs: 20, batch_size: 1024, optimizer: sgd, rate: 0.01, token_weight: 20, schedule: constant}
model:
  kind: lstm_c
  lambda: 0.2
  words: one_hot+glove
  embedding: 1024
  hidden: 1024
  dropout: 0.5
  standardize: false
train:
  epochs: 50
  patience: 5
  batch_size: 1024
  text_batch_size: 1024
  optimizer: sgd
  rate: 0.01
  token_weight: 20
  weight_decay: 1e-5
  schedule: constant

# The paper's list of 634 classes is not public: docs/imagenet.md shows how to build data.classes.list.
format: 1
name: imagenet634-table2
extends: coco-base.yaml
description: The paper's Table 2, with pairs from MSCOCO and novel objects from ImageNet
data:
  held_out: null
  classes: {root: imagenet, list: imagenet-classes.txt}
  corpora:
    bnc: {path: text/bnc, format: bnc}
    wikipedia: {path: text/wikipedia, format: wikiextractor, weight: 0.1}
classifier:
  dropout: 0.5
  finetune: {from_block: 1, image_size: 224, fit: crop, head_rate: 10, mirror: true}
  train: {epochs: 10, batch_size: 64, optimizer: sgd, rate: 0.0005, weight_decay: 5e-4, clip: null}
rows:
  NOC, captions: &noc
    model: {kind: noc, embedding: 300, hidden: 512, dropout: 0, noc: {image_rate: 0.1}}
    text.train: &authors {epochs: 32, max_steps: 110000, batch_size: 100, schedule: step}
    train:
      epochs: 8
      max_steps: 80000
      patience: null
      batch_size: 32
      text_batch_size: 32
      image_batch_size: 16
      rate: 4e-5
      clip: null
      schedule: step
      weight_decay: 0
  NOC, with BNC and Wikipedia:
    <<: *noc
    text.corpora: [captions, bnc, wikipedia]
  LSTM-C, captions: {}
  LSTM-C, with BNC and Wikipedia: {text.corpora: [captions, bnc, wikipedia], text.train.epochs: 2}

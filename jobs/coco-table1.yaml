format: 1
name: coco-table1
extends: coco-base.yaml
description: The paper's Table 1 on held-out MSCOCO
rows:
  LRCN:
    backbone.layer: fc8
    model: {kind: lrcn, words: one_hot, embedding: 1000, hidden: 1000, dropout: 0}
    train: &authors {epochs: 32, max_steps: 110000, batch_size: 100, schedule: step, weight_decay: 0}
    train.patience: null
  DCC:
    model: {kind: dcc, words: one_hot, embedding: 512, hidden: 512}
    text.train: *authors
    train: *authors
    train.patience: null
  NOC (one-hot): &noc
    model: {kind: noc, words: one_hot, embedding: 300, hidden: 512, dropout: 0, noc: {image_rate: 0.1}}
    text.train: *authors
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
  NOC (one-hot+GloVe):
    <<: *noc
    model.words: one_hot+glove
  LSTM-C (one-hot): {model.words: one_hot}
  LSTM-C (one-hot+GloVe): {}
  LSTM-C (one-hot+GloVe), best lambda: {sweep.space: lambda.yaml}

format: 1
name: flickr8k-table1
extends: flickr8k-base.yaml
description: The paper's Table 1 on held-out Flickr8k
rows:
  LRCN: {model.kind: lrcn, model.words: one_hot, train.batch_size: 64}
  DCC: {model.kind: dcc, model.words: one_hot, train.rate: 0.01}
  NOC (one-hot): {model.kind: noc, model.words: one_hot}
  NOC (one-hot+GloVe): {model.kind: noc}
  LSTM-C (one-hot): {model.words: one_hot}
  LSTM-C (one-hot+GloVe): {}
  LSTM-C (one-hot+GloVe), best lambda: {sweep.space: lambda.yaml}
  LSTM-C (one-hot+GloVe), our reading: {model.novel_words: both, sweep.space: lambda.yaml}

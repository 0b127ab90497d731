format: 1
name: flickr8k-table1-folds
extends: flickr8k-base.yaml
description: The paper's Table 1 on all of Flickr8k by cross-validation, with three trials for every row
data.paired: {folds: 3, val_share: 0.15}
sweep: {space: table1-lstm-c.yaml, trials: 3}
evaluate: {test: all}
rows:
  LRCN: {model.kind: lrcn, model.words: one_hot, train.batch_size: 64, sweep.space: table1-rate.yaml}
  DCC: {model.kind: dcc, model.words: one_hot, sweep.space: table1-rate.yaml}
  NOC (one-hot): {model.kind: noc, model.words: one_hot, sweep.space: table1-noc.yaml}
  NOC (one-hot+GloVe): {model.kind: noc, sweep.space: table1-noc.yaml}
  LSTM-C (one-hot): {model.words: one_hot}
  LSTM-C (one-hot+GloVe): {}
  LSTM-C (one-hot), our reading: {model.words: one_hot, model.novel_words: both}
  LSTM-C (one-hot+GloVe), our reading: {model.novel_words: both}

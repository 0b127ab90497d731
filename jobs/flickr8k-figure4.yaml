format: 1
name: flickr8k-figure4
extends: flickr8k-base.yaml
description: The paper's Figure 4 on held-out Flickr8k, with LSTM-C trained anew at each lambda
sweep: {space: lambda.yaml}
evaluate: {test: all}
rows:
  LSTM-C: {}
  LSTM-C, our reading: {model.novel_words: both}

# Does LSTM-C start to copy at the paper's width, under coco-base's optimiser? It takes over an hour of one core.
format: 1
name: flickr8k-paper-wide
extends: flickr8k-paper.yaml
description: LSTM-C at the paper's width of 1,024, with coco-base's optimiser and small batches, on held-out Flickr8k
rows:
  LSTM-C:
    model: {embedding: 1024, hidden: 1024}
    text.train: {batch_size: 32}
    train: {epochs: 5, batch_size: 32, text_batch_size: 16}

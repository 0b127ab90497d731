format: 1
name: imagenet-mini-table2
extends: flickr8k-base.yaml
description: >-
  The paper's Table 2 at two-core size, with pairs from Flickr8k. The classes are ImageNet-1k's,
  whose photos the pretrained backbone has seen
data:
  held_out: null
  classes: {root: imagenet-mini, val_share: 0.15}
  corpora:
    wikipedia: {path: text/wikipedia, keep: novel}
classifier:
  background: true
  dropout: 0.2
  train: {epochs: 8, batch_size: 64, rate: 0.001, clip: null}
text: {max_vocabulary: 3200, train: {epochs: 2}}
train: {epochs: 1, batch_size: 64, text_batch_size: 16, image_batch_size: 32}
# Chosen on validation. Generating the words of unpaired text and the square root of delta are not the paper's.
model: {lambda: 0.5, novel_words: both, delta_power: 0.5, borrow: whole, borrow_below: 5}
decode: {name_once: true}
rows:
  NOC, captions: {model.kind: noc}
  NOC, with Wikipedia: {model.kind: noc, text.corpora: [captions, wikipedia]}
  LSTM-C, captions: {}
  LSTM-C, with Wikipedia: {text.corpora: [captions, wikipedia]}

# Needs `novelcap fetch` of coco2017, nocaps and glove, and a GPU. The settings are not tuned on nocaps.
# The file for EvalAI is captions/lstm-c-test.json in the job's report folder.
format: 1
name: nocaps
description: LSTM-C trained on COCO 2017's pairs, on nocaps
data:
  paired: {kind: nocaps}
  # Those of these names that COCO's captions seldom hold are the novel objects. No pair is removed.
  held_out: nocaps/oidv7-class-descriptions-boxable.csv
  glove: glove/glove.6B.300d.txt
backbone: {name: facebook/dinov2-base, fit: squash, grid: 8}
detector:
  merge_forms: true
  train: {epochs: 5, batch_size: 256, rate: 0.005, clip: null}
text:
  train: {epochs: 5, batch_size: 512, rate: 0.002}
model: {kind: lstm_c, lambda: 0.1, novel_words: both, delta_power: 0.5, embedding: 256, hidden: 512, dropout: 0.3}
train: {epochs: 8, patience: 3, batch_size: 512, text_batch_size: 128, rate: 0.001}
decode:
  method: constrained
  name_once: true
  beam_size: 3
  length_penalty: 1.0
  constraints: {threshold: 0.3, forbid_below: 0.15, max_objects: 2}
rows:
  LSTM-C: {}

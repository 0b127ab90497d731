# The recipe of flickr8k-best at COCO's size. Nothing here was tuned on COCO: sweep constraints.yaml there first.
format: 1
name: coco-best
extends: coco-base.yaml
description: The best Flickr8k recipe on held-out MSCOCO, with DINOv2 in place of VGG-16
backbone: {name: facebook/dinov2-base, fit: squash, grid: 8}
detector:
  merge_forms: true
  bias: null
  dropout: 0
  loss_weight: 1
  finetune: null
  train: {epochs: 5, max_steps: null, batch_size: 256, optimizer: adam, rate: 0.005, weight_decay: 0, schedule: cosine}
text:
  train: {epochs: 5, batch_size: 512, optimizer: adam, rate: 0.002, token_weight: null, schedule: cosine}
model: {lambda: 0.1, novel_words: both, delta_power: 0.5, embedding: 256, hidden: 512, dropout: 0.3, standardize: true}
train:
  {epochs: 8, patience: 3, batch_size: 512, text_batch_size: 128, optimizer: adam, rate: 0.001, token_weight: null, schedule: cosine}
decode:
  method: constrained
  name_once: true
  beam_size: 3
  length_penalty: 1.0
  constraints: {threshold: 0.3, forbid_below: 0.15, max_objects: 2}

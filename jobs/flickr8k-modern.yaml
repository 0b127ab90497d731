# The closed track: nothing here has seen an image with its sentences. Settings were chosen on validation.
format: 1
name: flickr8k-modern
extends: flickr8k-base.yaml
description: A transformer that also learns from the unpaired sentences, on held-out Flickr8k
seeds: [0, 1, 2]
detector: {merge_forms: true}
model:
  kind: transformer
  transformer: {layers: 2, width: 192, regions: 0, label_smoothing: 0.1}
train:
  epochs: 5
  keep: last
  batch_size: 64
  optimizer: adamw
  rate: 0.002
  weight_decay: 0.1
  warm_up: 100
  imagined: {batch_size: 16, weight: 0.25}
decode:
  method: constrained
  name_once: true
  ban_repeats: 2
  ban_echo: true
  beam_size: 5
  consensus: true
  temperature: 0.9
  length_penalty: 1.0
  constraints: {threshold: 0.3, forbid_below: 0.15, max_objects: 2}

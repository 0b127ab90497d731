# The closed track: distilgpt2 was pretrained on text alone. It needs the `transformers` extra.
format: 1
name: flickr8k-lm
extends: flickr8k-base.yaml
description: A frozen language model with LoRA, prompted with the detector's words, on held-out Flickr8k
detector: {merge_forms: true}
model:
  kind: prompted
  prompted: {name: distilbert/distilgpt2}
train:
  epochs: 1
  batch_size: 24
  optimizer: adamw
  rate: 0.002
  warm_up: 30
  imagined: {batch_size: 6, weight: 0.25, noise: 0.5, ridge: 0.5}
decode:
  method: constrained
  name_once: true
  ban_repeats: 2
  ban_echo: true
  beam_size: 5
  length_penalty: 1.0
  constraints: {threshold: 0.3, forbid_below: 0.15, max_objects: 2}

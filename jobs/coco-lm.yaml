# The recipe of flickr8k-lm at COCO's size, on a larger model. Nothing here was tuned on COCO.
# It needs the `transformers` extra.
format: 1
name: coco-lm
extends: coco-best.yaml
description: A frozen language model with LoRA, prompted with the detector's words, on held-out MSCOCO
data: {glove: null}
model:
  kind: prompted
  prompted: {name: HuggingFaceTB/SmolLM2-360M, rank: 32, prefix: 4, prompt: 12}
train:
  epochs: 3
  keep: last
  batch_size: 128
  optimizer: adamw
  rate: 0.001
  weight_decay: 0
  warm_up: 300
  imagined: {batch_size: 32, weight: 0.25, noise: 0.5, ridge: 0.5}
decode: {ban_repeats: 2, ban_echo: true, beam_size: 5}

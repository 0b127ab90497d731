# The recipe of flickr8k-modern at COCO's size. It carries over to coco-40k-table1's sample unchanged, but these sizes
# are not tuned: sweep transformer.yaml first.
format: 1
name: coco-modern
extends: coco-best.yaml
description: A transformer that also learns from the unpaired sentences, on held-out MSCOCO
data: {glove: null}
model:
  kind: transformer
  transformer: {layers: 4, width: 512, heads: 8, regions: 4, label_smoothing: 0.1}
train:
  epochs: 12
  keep: last
  batch_size: 256
  optimizer: adamw
  rate: 0.0005
  weight_decay: 0.1
  warm_up: 1000
  imagined: {batch_size: 64, weight: 0.25}
decode: {ban_repeats: 2, ban_echo: true, beam_size: 5, consensus: true, temperature: 0.9}

# The recipe of flickr8k-open at COCO's size. Nothing here was tuned on COCO. It needs the `transformers` extra.
format: 1
name: coco-open
extends: coco-modern.yaml
description: The transformer on SigLIP 2's features, with a detector that also goes by names, on held-out MSCOCO
backbone: {name: google/siglip2-base-patch16-224, grid: 7}
detector:
  names: {share: 0.3}

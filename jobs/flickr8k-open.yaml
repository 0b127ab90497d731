# The open track: SigLIP has seen these objects described. It needs the `transformers` extra.
format: 1
name: flickr8k-open
extends: flickr8k-modern.yaml
description: The transformer on SigLIP 2's features, with a detector that also goes by names, on held-out Flickr8k
backbone: {name: google/siglip2-base-patch16-224, grid: 7}
detector:
  names: {share: 0.3}
decode:
  constraints: {threshold: 0.25}

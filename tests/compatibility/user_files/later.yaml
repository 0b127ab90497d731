# This job and later_captioners.py were written for commit af1d8d2.
extends: base.yaml
name: later
rows:
  Transformer:
    model.kind: transformer
    model.transformer: {width: 32, layers: 1, regions: 2}
    train: {optimizer: adamw, rate: 0.01, warm_up: 5}
  Declaring: {model.kind: "later_captioners:DeclaringCaptioner", model.options: {layers: 2}}
  Generating: {model.kind: "later_captioners:BagCaptioner"}

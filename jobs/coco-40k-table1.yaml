# Held-out MSCOCO's eight objects on 40,000 COCO photos, for two cores. docs/results.md describes the sample.
# The sizes and epochs are Flickr8k's, which has about as many pairs.
format: 1
name: coco-40k-table1
extends: flickr8k-base.yaml
description: The paper's Table 1 and Figure 4 on 40,000 COCO photos, with three trials for each of its models
data:
  paired:
    kind: coco
    root: coco-40k
    year: 2014
    splits: {val: coco-40k/val.txt, test: coco-40k/test.txt}
  held_out: heldout-coco
evaluate: {test: all}
rows:
  LRCN: {model.kind: lrcn, model.words: one_hot, train.batch_size: 64, sweep.space: table1-rate.yaml}
  DCC: {model.kind: dcc, model.words: one_hot, sweep.space: table1-rate.yaml}
  NOC: {model.kind: noc, sweep.space: table1-noc.yaml}
  LSTM-C, whole curve: {sweep.space: lambda-five.yaml}  # Figure 4, which holds the next row's trials too
  LSTM-C: {sweep.space: table1-lstm-c.yaml}
  # The recipe of flickr8k-modern, unchanged.
  Transformer:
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

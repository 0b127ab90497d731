format: 1
name: flickr8k-best
extends: flickr8k-base.yaml
description: The best recipe that validation found, beside plain LSTM-C at the lambda that flickr8k-figure4 picks for our reading
seeds: [0, 1, 2]
detector: {merge_forms: true}
model: {lambda: 0.1, novel_words: both, delta_power: 0.5}
decode:
  method: constrained
  name_once: true
  beam_size: 3
  length_penalty: 1.0
  constraints: {threshold: 0.3, forbid_below: 0.15, max_objects: 2}
rows:
  LSTM-C, picked lambda:
    {detector.merge_forms: false, model.lambda: 0.0, model.delta_power: 1.0, decode.method: greedy, decode.name_once: false}
  Best: {}

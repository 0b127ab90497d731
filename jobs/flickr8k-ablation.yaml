format: 1
name: flickr8k-ablation
extends: flickr8k-best.yaml
description: From plain LSTM-C to the best recipe, a step at a time, on validation. It trains only flickr8k-best's models
evaluate: {test: none}
rows:
  LSTM-C, picked lambda:
    {detector.merge_forms: false, model.lambda: 0.0, model.delta_power: 1.0, decode.method: greedy, decode.name_once: false}
  Merged forms, root of delta, lambda 0.1, named once: {decode.method: greedy}
  And beam search: {decode.method: beam}
  And constraints: {}

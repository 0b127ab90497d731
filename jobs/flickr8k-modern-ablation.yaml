format: 1
name: flickr8k-modern-ablation
extends: flickr8k-modern.yaml
description: From a plain transformer to flickr8k-modern a step at a time, and then what is not in it, on validation
seeds: [0]
evaluate: {test: none}
decode: {consensus: false}
rows:
  Pairs alone, greedy:
    train.imagined: null
    decode: &plain {method: greedy, ban_repeats: null, ban_echo: false}
  And imagined inputs: {decode: *plain}
  And beam search: {decode: {<<: *plain, method: beam}}
  And constraints: {decode: {<<: *plain, method: constrained}}
  And bans on repeats: {}
  And consensus: {decode.consensus: true}
  Self-critical:
    self_critical: {rate: 0.0001, f1_weight: 0.5}
    decode.length_penalty: 1.3
  More imagined inputs:
    train.imagined: {batch_size: 28, weight: 0.5, noise: 0.8, ridge: 10}
  Less noise:
    train.imagined: {noise: 0.5, ridge: 0.5}
  Shorter, without smoothing: &short
    model.transformer.label_smoothing: 0.0
    train: {epochs: 4, keep: best, rate: 0.0015}
  The same with regions:
    <<: *short
    model.transformer.regions: 3

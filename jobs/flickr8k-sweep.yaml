format: 1
name: flickr8k-sweep
extends: flickr8k-base.yaml
description: Lambda, word representations and text corpora together, by TPE, with one epoch a trial
data:
  corpora:
    wikipedia: {path: text/wikipedia, keep: novel}
text:
  max_vocabulary: 3000
  train: {epochs: 1}
train: {epochs: 1}
sweep: {space: all.yaml, sampler: tpe, trials: 12, objectives: [f1_average, meteor]}

format: 1
name: flickr8k-sweep
extends: flickr8k-base.yaml
description: Lambda, word representations and text corpora together, by TPE, with a small model and one epoch a trial
data:
  corpora:
    wikipedia: {path: text/wikipedia, keep: novel}
text:
  max_vocabulary: 3000
  train: {epochs: 1}
model: {novel_words: both, embedding: 48, hidden: 128}
train: {epochs: 1, text_batch_size: 16}
sweep: {space: all.yaml, sampler: tpe, trials: 12, objectives: [f1_average, meteor]}

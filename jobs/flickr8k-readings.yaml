format: 1
name: flickr8k-readings
extends: flickr8k-base.yaml
description: What the paper leaves open in LSTM-C, each against lambda, on validation
sweep: {space: lambda-five.yaml}
evaluate: {test: none}
model: {novel_words: both}
rows:
  Novel words also generated: {}
  Novel words only copied, as in the paper: {model.novel_words: copy_only}
  Function words not copied: {model.copy_words: content}
  Novel words out of the pairs' softmax: {model.novel_in_pairs: false}
  Word vectors not frozen: {model.freeze_words: false}
  Text loss through both branches: {model.text_branches: both}
  Trained until validation stops rising: {train: {epochs: 10, patience: 2, schedule: constant}}

# A study of flickr8k-modern's imagined inputs. Its trials are short, so confirm a winner at full length.
format: 1
name: flickr8k-modern-sweep
extends: flickr8k-modern.yaml
description: The imagined inputs of flickr8k-modern by TPE, with two epochs a trial and without consensus, on validation
seeds: [0]
train: {epochs: 2}
decode: {consensus: false}
select: {metrics: [cider_novel, cider, f1_average]}
evaluate: {test: none}
sweep: {space: imagined.yaml, sampler: tpe, trials: 8, random_trials: 4, concurrency: 1}

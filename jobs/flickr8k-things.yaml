# Flickr8k's sentences are about people and dogs, and many of COCO's are about things. The file has one a line.
format: 1
name: flickr8k-things
extends: flickr8k-open.yaml
description: flickr8k-open with COCO's sentences as unpaired text
seeds: [0]
data:
  corpora:
    coco: {path: text/coco-sentences.txt.gz, weight: 0.1}
text:
  corpora: [captions, coco]
  max_vocabulary: 1  # adds no word, since no photo shows what it would mean
train:
  imagined: {batch_size: 48, weight: 0.75}

# SmolVLM needs `pip install 'novelcap[transformers]'`, and 3 to 5 core-seconds an image.
format: 1
name: flickr8k-compare
extends: flickr8k-base.yaml
description: LSTM-C, a pretrained captioner and people on the validation split, on which LSTM-C's epoch is also chosen
evaluate: {test: none}
rows:
  LSTM-C: {model.novel_words: both}
  SmolVLM-256M:
    model.kind: pretrained
    # Splitting would cut each 224-pixel photo into 17 enlarged tiles.
    model.options: {name: HuggingFaceTB/SmolVLM-256M-Instruct, processor: {do_image_splitting: false}}
  Human: {model.kind: human}

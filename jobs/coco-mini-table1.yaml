# The held-out MSCOCO path on a small sample and two cores. The sample is too small for meaningful scores.
format: 1
name: coco-mini-table1
description: The paper's Table 1 on a small sample of held-out MSCOCO
data:
  paired:
    kind: coco
    root: coco-mini
    year: 2014
    splits:
      val: dcc-lists/coco2014_cocoid.val_val.txt
      test: dcc-lists/coco2014_cocoid.val_test.txt
  held_out: heldout-coco
  glove: glove/glove.6B.50d*
backbone: {name: timm/resnet18.a1_in1k, fit: squash, grid: 4}
detector:
  train: {epochs: 15, batch_size: 32, rate: 0.005, clip: null}
lexical:
  concepts: dcc-lists/lexicalList_parseCoco_JJ100_NN300_VB100.txt
  train: {epochs: 15, batch_size: 32, rate: 0.003, clip: null}
text:
  train: {epochs: 6, batch_size: 32, rate: 0.005}
model: {kind: lstm_c, lambda: 0.2, words: one_hot+glove, embedding: 32, hidden: 96}
train: {epochs: 4, batch_size: 32, text_batch_size: 16, image_batch_size: 16, rate: 0.004}
rows:
  LRCN: {model.kind: lrcn, model.words: one_hot, train.epochs: 10}
  DCC: {model.kind: dcc, model.words: one_hot, train.rate: 0.01}
  NOC (one-hot): {model.kind: noc, model.words: one_hot}
  NOC (one-hot+GloVe): {model.kind: noc}
  LSTM-C (one-hot): {model.words: one_hot}
  LSTM-C (one-hot+GloVe): {}
  LSTM-C (one-hot+GloVe), best lambda: {sweep.space: lambda.yaml}

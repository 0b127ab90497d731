extends: base.yaml
name: table
lexical:
  train: {epochs: 2, batch_size: 32, rate: 0.02}
rows:
  LRCN: {model.kind: lrcn}
  DCC: {model.kind: dcc}
  NOC: {model.kind: noc}
  Fine-tuned: {detector.finetune: {from_block: 4}, detector.train.epochs: 1}
  Unpacking: {model.kind: "unpacking_captioner:UnpackingCaptioner"}

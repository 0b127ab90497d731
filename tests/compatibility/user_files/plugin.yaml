extends: base.yaml
name: plugin
model:
  kind: released_captioner:GruCaptioner
  options: {width: 24}

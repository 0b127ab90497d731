extends: base.yaml
name: sweep
sweep: {space: space.yaml}

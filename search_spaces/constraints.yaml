# For decode.method: constrained. Each trial only decodes again.
format: 1
decode.constraints.threshold: {grid: [0.25, 0.3, 0.35]}
decode.constraints.forbid_below: {grid: [0.15, 0.35]}

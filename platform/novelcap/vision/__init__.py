"""Image loading, backbones and object detectors."""

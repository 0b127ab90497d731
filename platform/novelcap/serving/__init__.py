"""Saved models: export, loading and captioning of new photos."""

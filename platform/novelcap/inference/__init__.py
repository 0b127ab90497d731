"""Saved models: export, captioning of new photos, and teaching a new object."""

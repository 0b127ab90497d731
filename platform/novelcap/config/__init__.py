"""Typed job and search-space settings, and the files they come from."""

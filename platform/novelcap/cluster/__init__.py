"""Running stages on Ray."""

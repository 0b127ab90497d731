"""Captioners, one a file, behind one contract."""

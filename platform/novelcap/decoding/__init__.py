"""Greedy, sampled, beam and constrained search, written once for every captioner."""

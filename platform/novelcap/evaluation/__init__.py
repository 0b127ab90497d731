"""Benchmarks, metrics and the scores of any captioner's predictions."""

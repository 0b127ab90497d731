"""The standard caption metrics and their tokenization."""

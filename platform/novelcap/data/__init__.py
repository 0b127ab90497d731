"""Readers, held-out splits, vocabulary, word vectors and corpora."""

"""Adding an object to a trained model from a few photos."""

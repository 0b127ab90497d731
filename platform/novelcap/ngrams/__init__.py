"""N-gram arithmetic that metrics, rewards and decoding share. It needs NumPy alone."""

"""The Gaussians as plain tensors: how they start, learn and grow."""

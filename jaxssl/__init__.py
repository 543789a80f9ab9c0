"""Learning from a few labeled rows and many unlabeled ones, on JAX."""

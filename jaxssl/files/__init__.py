"""Models and sweep results on disk."""

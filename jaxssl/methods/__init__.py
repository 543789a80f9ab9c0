"""One file for each method: its equation, and a `fit_*` function that computes it from building blocks."""

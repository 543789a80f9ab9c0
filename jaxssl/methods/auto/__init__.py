"""A classifier with nothing to choose: many ridge fits, weighed by how well they predict held-out labels."""

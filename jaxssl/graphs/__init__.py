"""Neighbors, the graphs that they make, Laplacians, and the scatter of pairs of rows."""

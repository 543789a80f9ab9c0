"""Small numerics: products, distances, row blocks and status codes."""

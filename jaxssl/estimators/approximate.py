"""Approximate neighbors for large tables, by faiss."""

from typing import Any

from jaxssl.core.neighbors import Neighbors
from jaxssl.methods.common import find_neighbors


def is_approximate(X: Any, neighbor_search: str) -> bool:
    return False


def exact_search(Z: Any, *, n_neighbors: int, neighbor_search: str = "auto") -> Neighbors:
    return find_neighbors(Z, n_neighbors=n_neighbors)


search = exact_search

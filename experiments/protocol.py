"""How Huang, Song, Gupta and Wu (2014) split their rows and choose their settings."""

import numpy as np
import xarray as xr

import jaxssl

FOLDS, REPEATS = 4, 3


def in_turn(random: np.random.Generator, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Shuffle `rows` so that the classes take turns; any prefix then holds them in equal numbers."""
    rows = random.permutation(rows)
    turn = np.tril(y[rows, None] == y[rows]).sum(1)
    return rows[np.argsort(turn, kind="stable")]


def as_splits(parts: list[tuple[np.ndarray, ...]], rows: np.ndarray) -> jaxssl.Splits:
    """Turn each split's (labeled, validation, test) row numbers into masks over `rows`."""
    return jaxssl.Splits(*np.swapaxes([[np.isin(rows, part) for part in split] for split in parts], 0, 1))


def cross_validation(y: np.ndarray, n_labeled: int, n_test: int) -> jaxssl.Splits:
    """Repeated k-fold splits, whose training folds give labeled, validation and unlabeled rows."""
    random, rows, parts = np.random.default_rng(0), np.arange(len(y)), []
    for _ in range(REPEATS):
        for test in random.permutation(rows)[: FOLDS * n_test].reshape(FOLDS, n_test):
            pool = in_turn(random, np.setdiff1d(rows, test), y)
            parts.append((pool[:n_labeled], pool[n_labeled : 2 * n_labeled], test))
    return as_splits(parts, rows)


def by_validation(result: xr.Dataset) -> xr.Dataset:
    """Each split's errors at its lowest validation error. Tied settings are averaged."""
    errors = result[["unlabeled_error", "validation_error", "test_error"]]
    settings = [name for name in errors.dims if name != "split"]
    validation = errors["validation_error"]
    return errors.where(validation <= validation.min(settings) + 1e-9).mean(settings)

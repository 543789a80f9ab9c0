import numpy as np
import pytest
import xarray as xr

from experiments.protocol import by_validation, cross_validation
from experiments.uselm import accuracy


def test_cross_validation_has_the_papers_sizes_and_tests_no_row_twice_in_a_repeat():
    y = (np.arange(550) < 200).astype(int)
    splits = cross_validation(y, n_labeled=50, n_test=136)
    parts = splits.labeled, splits.unlabeled, splits.validation, splits.test
    assert [part.sum(1).tolist() for part in parts] == [[size] * 12 for size in (50, 314, 50, 136)]
    assert splits.test.reshape(3, 4, -1).sum(1).max() == 1
    assert (splits.labeled @ y == 25).all()


def test_settings_are_chosen_by_validation_alone_and_failed_cells_never():
    dims = ("split", "C")
    scored = (dims, [[0.0, 0.2, 0.4, np.nan]])
    result = xr.Dataset(
        {
            "validation_error": (dims, [[0.3, 0.1, 0.1, np.nan]]),
            "test_error": scored,
            "unlabeled_error": scored,
        }
    )
    assert by_validation(result)["test_error"].item() == pytest.approx(0.3)


def test_clustering_accuracy_matches_clusters_to_classes_one_to_one():
    assert accuracy([0, 0, 0, 0, 1], [1, 1, 1, 1, 0]) == 1
    assert accuracy([0, 0, 0, 0, 1], [0, 0, 1, 1, 1]) == 0.6

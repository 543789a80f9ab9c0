import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
import xarray as xr

from jaxssl import plots
from jaxssl.sweeps.comparison import collect_errors


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def errors():
    values = np.random.default_rng(0).random((4, 3, 2))
    return xr.DataArray(values, {"split": range(4), "lam": [0.1, 1, 10], "C": [1.0, 100]}, name="test_error")


def test_heatmap_averages_the_splits_and_never_stars_a_failed_cell(errors):
    errors[:, 2, 0] = 0.01
    errors[:, 1, 1] = [np.nan, 0, 0, 0]
    ax = plots.grid_heatmap(errors)
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), errors.values.mean(0))
    assert ax.lines[0].get_xydata().tolist() == [[0, 2]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("C", "lam")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0.1", "1", "10"]


def test_heatmap_takes_chosen_axes_or_a_plain_array(errors):
    assert plots.grid_heatmap(errors, x="lam").images[0].get_array().shape == (2, 3)
    assert plots.grid_heatmap(np.eye(3)[:2]).images[0].get_array().shape == (2, 3)
    with pytest.raises(ValueError, match="two settings"):
        plots.grid_heatmap(errors.isel(C=0))


def test_learning_curve_draws_each_methods_mean(errors):
    ax = plots.learning_curve({"a": errors, "b": 2 * errors}, "lam")
    np.testing.assert_allclose(ax.lines[1].get_xydata().T, [errors.lam, 2 * errors.values.mean((0, 2))])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lam", "test error")


def test_comparison_draws_a_bar_for_each_method_and_group(errors):
    ax = plots.method_comparison(errors.rename(C="method"), "lam")
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], errors.values.mean(0).T.ravel())
    assert len({bar.get_hatch() for bar in ax.patches}) == 2


def test_metric_tells_zeros_from_small_entries_and_keeps_names_as_text():
    ax = plots.learned_metric([[1, 0], [1e-12, 0]], ["$ in, $^ out", "b"])
    assert ax.images[0].get_array().mask.tolist() == [[False, True], [False, True]]
    ax.figure.canvas.draw()


def test_embedding_draws_each_edge_once_on_the_given_axes():
    points = np.arange(8.0).reshape(4, 2)
    graph = scipy.sparse.coo_array(([1, 1, 1], ([0, 1, 3], [1, 0, 2])), shape=(4, 4))
    given = plt.subplots()[1]
    ax = plots.embedding(points, ["b", "a", "a", "b"], graph=graph, labeled=[1, 0, 0, 0], ax=given)
    assert ax is given
    np.testing.assert_array_equal(ax.collections[0].get_segments(), [points[:2], points[2:]])
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), points[1:3])
    np.testing.assert_array_equal(ax.collections[4].get_offsets(), points[:1])


def test_convergence_subtracts_the_optimum():
    ax = plots.convergence({"fast": [3, 1.5], "slow": [3, 2]}, optimum=1)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[2, 0.5], [2, 1]]


def test_collected_errors_average_data_sets_and_leave_a_gap_at_a_failure():
    def swept(values):
        return xr.Dataset({"test_error": (("per_class", "split"), values)}, {"per_class": [5, 2]})

    first = {"a": swept([[0.1, 0.3], [0.3, 0.5]]), "b": swept([[0.1, np.nan], [0.2, 0.2]])}
    errors = collect_errors({"two splits": first, "one split": dict.fromkeys("ab", swept([[0.4], [0.6]]))})
    a, b = plots.learning_curve(errors).lines
    np.testing.assert_allclose(
        [a.get_xydata(), b.get_xydata()], [[[2, 0.5], [5, 0.3]], [[2, 0.4], [5, np.nan]]]
    )
    bars = plots.method_comparison(errors, "dataset").patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], [0.3, 0.5, np.nan, 0.5])
    with pytest.raises(ValueError, match="x must name"):
        plots.learning_curve(errors.sel(per_class=2))

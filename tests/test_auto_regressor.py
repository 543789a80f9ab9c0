"""AutoRegressor against scikit-learn's Gaussian process, and what its report promises.

Nearly all tests share one shape of data, so that it compiles once.
"""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm, rankdata
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

import jaxssl
from jaxssl import AutoRegressor
from jaxssl.estimators.resources import in_float64
from jaxssl.methods.auto_regressor import processes

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(400, 12)), RANDOM.normal(size=400)
X[:, 10], X[:, 11] = X[:, 10] > 1.8, np.exp(X[:, 11])  # a rare category and a skewed amount
Y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * NOISE
PADDED = np.pad(X, ((0, 0), (0, 4)))  # as the estimator's model takes it


def fit(y=Y, X=X, count=30):
    return AutoRegressor().fit(X, np.where(np.arange(len(y)) < count, y, np.nan))


def fit_function(y=Y, X=X, count=30, size=32):
    with in_float64():  # as the estimator does, so that they share compiled code
        labels = jaxssl.real_labels(y[:, None], np.arange(len(y)) < count, size=size)
        return jax.tree.map(np.asarray, jaxssl.fit_auto_regressor(jax.device_put(X), labels))


def error(model, y=Y, count=30):
    return np.sqrt(np.mean((model.transduction_ - y)[count:] ** 2))


usual = functools.cache(fit)


def test_predictions_equal_an_average_of_scikit_learns_processes(x64):
    model = usual().model_
    views = np.asarray(model.views(PADDED))
    views = (views - views[:, :30].mean(1, keepdims=True)) * model.mixture.factors[:, None]
    middle, width = (Y[:30].max() + Y[:30].min()) / 2, np.ptp(Y[:30])
    bends = np.array(processes.BENDS)
    logs = np.log1p(bends * (Y[:30, None] - middle) / width)
    targets = (logs - logs.mean(0)) / bends
    kernels = DotProduct(0, "fixed"), 4 * Matern(2 * 3**0.5, nu=1.5), 1.5 * Matern(2, nu=0.5)
    evidence, outputs, scatter = [], [], []
    for U, kernel, noise in itertools.product(views, kernels, processes.NOISES):
        process = GaussianProcessRegressor(kernel + 1, alpha=noise, optimizer=None).fit(U[:30], targets)
        misfit = (targets * process.alpha_).sum(0)
        volume = np.log(np.diag(process.L_) / noise**0.5).sum()
        evidence.append(-29 / 2 * np.log(noise * misfit) - volume - logs.sum(0))
        outputs.append(process.predict(U[30:]))
        scatter.append(noise * misfit / 30)
    shares = softmax(2 / 30**0.5 * np.array(evidence))
    within = shares / shares.sum(0)
    warped = np.einsum("mw,mnw->nw", within, outputs) + bends * (within * scatter).sum(0) / 2
    values = np.clip(np.expm1(bends * warped + logs.mean(0)) / bends, -1, 1)
    np.testing.assert_allclose(usual().transduction_[30:], middle + width * values @ shares.sum(0), atol=1e-4)
    np.testing.assert_array_equal(usual().transduction_[:30], Y[:30])


def test_the_views_follow_ranks_and_do_not_blow_up_a_rare_category(x64):
    standardized, ranked = np.asarray(usual().model_.views(PADDED))
    assert np.ptp(standardized[:, 10]) == pytest.approx(2) and standardized[:, 0].std() == pytest.approx(
        1, 0.01
    )
    assert np.abs(ranked[:, 11] - norm.ppf((rankdata(X[:, 11]) - 0.5) / 400)).mean() < 0.1


def test_the_deciding_column_is_found():
    step = 2.0 * (X[:, 3] > 0) + 0.1 * NOISE
    model = fit(step)
    assert (model.model_.mixture.factors.argmax(1) == 3).all() and error(model, step) < 0.55 * step.std()


@pytest.mark.slow
@pytest.mark.contract
def test_no_held_out_answer_has_seen_its_label_or_a_copys():
    table = np.vstack([X[:1], X[:1] + 1e-9, X[2:]])
    first, second = (fit_function(np.where(np.arange(400) < 2, y, Y), table).summary for y in (0.0, 50.0))
    np.testing.assert_allclose(first.held_out[:2], second.held_out[:2], rtol=1e-9)
    np.testing.assert_allclose(first.doubt[:2], second.doubt[:2], rtol=1e-9)
    assert np.abs(first.held_out - second.held_out).max() > 1


@pytest.mark.parametrize(
    "y",
    [Y, -np.exp(Y / 2), np.exp(Y / 2), np.maximum(Y - 1, 0)],
    ids=["plain", "negative", "skewed", "zeros"],
)
def test_intervals_cover_and_the_report_holds_the_error(y):
    covered, held, gains = [], [], []
    for shift in range(0, 180, 30):
        rows, targets = np.roll(X, shift, 0), np.roll(y, shift)
        model = fit(targets, rows)
        low, high = model.predict_interval(rows)
        covered.append(((low <= targets) & (targets <= high))[30:].mean())
        held.append(model.report_.interval[0] <= error(model, targets) <= model.report_.interval[1])
        gains.append(error(model, targets) / y.std())
        assert y.min() < 0 or min(low.min(), model.transduction_.min()) >= 0
    assert 0.84 < np.mean(covered) < 0.96 and sum(held) >= 4 and np.mean(gains) < 0.7


def test_intervals_widen_with_coverage_and_away_from_the_labels():
    widths = [np.ptp(usual().predict_interval(X, coverage), axis=0) for coverage in (0.5, 0.9, 0.99, 0.999)]
    assert (np.diff(widths, axis=0) > 0).all()
    assert np.ptp(usual().predict_interval(X + 5), axis=0).mean() > 1.2 * widths[1].mean()


def test_the_targets_origin_and_unit_change_nothing():
    for unit in 1e-150, -1e150:
        model = fit(unit * (Y - 1))
        np.testing.assert_allclose(model.transduction_ / unit + 1, usual().transduction_, atol=1e-6)
        assert model.report_.error / abs(unit) == pytest.approx(usual().report_.error)


def test_a_wrong_label_is_suspected_and_the_report_names_rows():
    report = fit(np.where(np.arange(400) == 7, Y + 15, Y)).report_
    assert report.suspect.tolist() == [7] and usual().report_.suspect.size == 0
    assert "looks wrong: row7\n" in report.describe([f"row{i}" for i in range(400)])
    assert usual().report_.baseline == pytest.approx(Y[:30].std(ddof=1), 0.02)


def test_advice_goes_first_to_a_group_without_labels():
    table = X + 6 * (np.arange(400) >= 300)[:, None]
    advice = fit(Y, table).report_.label_next
    assert advice[0] >= 300 and len(set(advice)) == 20 and advice.min() >= 30


def test_constant_targets_and_two_or_three_labels():
    model = fit(np.full(400, 0.1))
    assert (model.transduction_ == 0.1).all() and model.report_.error == model.report_.baseline == 0
    for count in 2, 3:
        model = fit(count=count)
        low, high = model.predict_interval(X)
        assert (low < high).all() and np.isfinite(high).all() and model.report_.error > 0


def test_rows_with_many_labeled_copies_get_their_mean():
    table = X[np.arange(400) % 2]
    y = 5 * (np.arange(400) % 2) + NOISE
    np.testing.assert_allclose(
        fit(y, table).transduction_[30:32], [y[:30:2].mean(), y[1:30:2].mean()], atol=0.2
    )
    assert fit(y, 0 * X).report_.error == pytest.approx(y[:30].std(ddof=1), 0.05)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="one quantity, but y has 2 columns"):
        AutoRegressor().fit(X, np.column_stack([Y, Y]))
    with pytest.raises(ValueError, match="Label 2 or more"):
        fit(count=1)
    with pytest.raises(ValueError, match="coverage must lie between 0 and 1"):
        usual().predict_interval(X, coverage=90)


def test_a_loaded_model_keeps_its_intervals_and_report(tmp_path):
    jaxssl.save(usual(), tmp_path / "model")
    loaded = jaxssl.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X), usual().predict_interval(X))
    assert str(loaded.report_) == str(usual().report_)


@pytest.mark.slow
def test_many_labels_keep_helping_stay_unseen_and_ignore_padding(x64, monkeypatch):
    """Fewer centers than labels, as on a long table."""
    monkeypatch.setattr(processes, "MOST_CENTERS", 280)
    few, some, many = (fit_function(count=count, size=384) for count in (30, 150, 384))
    new = np.column_stack([np.random.default_rng(1).normal(size=(400, 10)), X[:, 10:]])
    errors = [np.std(model(new)[:, 0] - 2 * new[:, 0] - np.sin(2 * new[:, 1])) for model in (few, some, many)]
    assert errors[0] > errors[1] > errors[2]
    np.testing.assert_allclose(few(X)[:, 0], usual().predict(X), atol=1e-8)
    changed = fit_function(Y + 50 * (np.arange(400) == 0), count=384, size=384)
    assert changed.summary.held_out[0] == pytest.approx(many.summary.held_out[0], abs=1e-8)

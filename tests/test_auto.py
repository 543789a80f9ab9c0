"""`AutoClassifier` as a user meets it. Nearly all tables have one shape, so that it compiles once."""

import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression

import jaxssl
from jaxssl.estimators.auto_report import Report
from tests.reference import blobs, first_labels

pytestmark = [
    pytest.mark.xdist_group("auto"),
    pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning"),
]
N = 180


def fit(X, partial):
    return jaxssl.AutoClassifier().fit(X, partial)


def error(model, y, partial):
    return np.mean(model.transduction_ != y, where=partial < 0)


def test_outputs_agree_and_given_labels_are_kept():
    X, y = blobs(N, gap=4)
    partial = first_labels(y, 8)
    partial[0] = 1
    model, given = fit(X, partial), partial >= 0
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances.sum(1), 1)
    np.testing.assert_allclose(model.label_distributions_[~given], chances[~given], atol=1e-9)
    np.testing.assert_array_equal(model.label_distributions_[given], np.eye(3)[partial[given]])
    np.testing.assert_array_equal(model.transduction_, np.where(given, partial, model.predict(X)))
    assert model.score(*blobs(N, gap=4, seed=1)) > 0.93
    assert model.report_.suspect[0] == 0


def test_it_follows_rings_that_labels_alone_cannot():
    rings, ring = make_circles(120, noise=0.02, factor=0.5, random_state=0)
    far = np.random.default_rng(0).normal(4, 0.2, (60, 2))
    X, y = np.pad(np.concatenate([rings, far]), ((0, 0), (0, 2))), np.append(ring, [2] * 60)
    partial = first_labels(y, 5)
    model = fit(X, partial)
    assert error(model, y, partial) < 0.03
    assert model.report_.error < model.report_.supervised_error


def test_it_finds_the_one_column_that_matters_whatever_its_units():
    random, y = np.random.default_rng(0), np.arange(N) % 3
    X = random.normal(size=(N, 4)) * [1, 1e3, 1e6, 1]
    X[:, 0] = 1e-3 * (X[:, 0] + 6 * y)
    partial = first_labels(y, 5)
    assert error(fit(X, partial), y, partial) < 0.03


def test_equal_numbers_of_labels_do_not_force_equal_classes():
    y, ours, logistic = np.repeat([0, 1, 2], [156, 12, 12]), [], []
    partial = first_labels(y, 5)
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(N, 4)) + 2 * np.eye(3, 4)[y]
        ours.append(error(fit(X, partial), y, partial))
        rival = LogisticRegression().fit(X[partial >= 0], y[partial >= 0])
        logistic.append(1 - rival.score(X[partial < 0], y[partial < 0]))
    assert np.mean(ours) < 0.75 * np.mean(logistic)


def test_one_label_for_each_class_is_enough_and_the_report_admits_it_knows_little():
    X, y = blobs(N, gap=5)
    partial = first_labels(y, 1)
    model = fit(X, partial)
    assert error(model, y, partial) < 0.1
    assert np.ptp(model.report_.interval) > 0.4 and model.report_.unlabeled_helped == "can't tell"


def test_a_table_with_no_unlabeled_row():
    X, y = blobs(30)
    report = fit(X, y).report_
    assert not len(report.label_next) and report.unlabeled_helped == "can't tell"
    assert 0 <= report.interval[0] <= report.error <= report.interval[1] < 0.5


@pytest.mark.parametrize("gap", [0, 1.5, 3])
@pytest.mark.slow
@pytest.mark.contract
def test_the_estimate_is_not_flattered_and_its_interval_holds(gap):
    gaps, holds = [], []
    for seed in range(20):
        X, y = blobs(N, gap=gap, seed=seed)
        partial = first_labels(y, 8)
        model = fit(X, partial)
        truth, (low, high) = error(model, y, partial), model.report_.interval
        gaps.append(model.report_.error - truth)
        holds.append(low <= truth <= high)
    assert abs(np.mean(gaps)) < 0.1 and np.mean(holds) >= 0.8


def test_the_interval_narrows_with_many_labels_on_copies_of_a_few_rows():
    random = np.random.default_rng(0)
    X, y = blobs(N)
    X, y = (
        X[np.arange(N) % 6],
        np.where(random.random(N) < 0.2, random.integers(3, size=N), y[np.arange(N) % 6]),
    )
    widths = [np.ptp(fit(X, np.where(np.arange(N) < count, y, -1)).report_.interval) for count in (12, 60)]
    assert widths[1] < 0.75 * widths[0]


def test_rows_that_no_label_reaches_are_reported_and_advised():
    X, y = blobs(N, gap=6)
    X[120:] += 100
    with pytest.warns(jaxssl.UnreachedRowsWarning, match="^60 rows"):
        report = fit(X, first_labels(y, 5)).report_
    assert report.unreached.tolist() == list(range(120, N)) and report.label_next[0] >= 120


def test_advised_rows_teach_more_than_random_ones():
    advised, drawn = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        cluster = np.arange(N) % 12
        X, y = 3 * random.normal(size=(12, 4))[cluster] + random.normal(size=(N, 4)), cluster % 3
        start = first_labels(y, 2)
        advice = fit(X, start).report_.label_next
        assert len(set(advice)) == 20 and (start[advice] < 0).all()
        for errors, rows in (advised, advice[:8]), (drawn, random.choice(range(6, N), 8, replace=False)):
            partial = np.where(np.isin(np.arange(N), rows), y, start)
            errors.append(error(fit(X, partial), y, partial))
    assert np.mean(advised) < 0.8 * np.mean(drawn)


def test_rows_advised_before_any_label_teach_more_than_random_ones():
    advised, drawn = [], []
    for seed in range(8):
        random = np.random.default_rng(seed)
        cluster = np.arange(N) % 12
        X, y = 4 * random.normal(size=(12, 4))[cluster] + random.normal(size=(N, 4)), cluster % 3
        first = jaxssl.AutoClassifier().label_first(X, 15)
        assert len(set(first)) == 15
        for errors, rows in (advised, first), (drawn, random.choice(N, 15, replace=False)):
            partial = np.where(np.isin(np.arange(N), rows), y, -1)
            errors.append(error(fit(X, partial), y, partial))
    assert np.mean(advised) < 0.5 * np.mean(drawn)
    assert sorted(cluster[jaxssl.AutoClassifier().label_first(X[cluster], 15)]) == list(range(12))
    with pytest.raises(ValueError, match="n_rows must be a whole number"):
        jaxssl.AutoClassifier().label_first(X, 0)


def test_a_class_that_nobody_labeled_is_noticed():
    X, y = blobs(N, classes=4, gap=6)
    unfamiliar = fit(X, first_labels(y, [8, 8, 8, 0])).report_.unfamiliar
    assert np.mean(y[unfamiliar] == 3) > 0.9 and len(unfamiliar) > 40
    X, y = blobs(N, gap=6)
    assert len(fit(X, first_labels(y, 8)).report_.unfamiliar) < 6


def test_weighing_classes_alike_finds_more_of_the_rare_ones():
    y, missed, estimates = np.repeat([0, 1, 2], [144, 18, 18]), [], []
    partial = first_labels(y, [24, 4, 4])
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(N, 4)) + 2 * np.eye(3, 4)[y]
        models = [jaxssl.AutoClassifier(class_weight=weight).fit(X, partial) for weight in (None, "balanced")]
        missed.append(
            [np.mean([error(model, y, np.where(y == k, partial, 0)) for k in range(3)]) for model in models]
        )
        estimates.append(models[1].report_.error)
    plain, balanced = np.mean(missed, 0)
    assert balanced < plain - 0.015 and np.mean(estimates) == pytest.approx(balanced, abs=0.08)


@pytest.mark.slow
def test_a_long_wide_table_goes_through_landmarks_votes_and_principal_axes(monkeypatch):
    monkeypatch.setattr("jaxssl.methods.auto.views.MAX_LANDMARKS", 130)
    monkeypatch.setattr("jaxssl.methods.auto.folds.MAX_CENTERS", 24)
    monkeypatch.setattr("jaxssl.methods.auto.folds.MAX_FITTED", 40)
    monkeypatch.setattr("jaxssl.methods.auto.fit.MAX_CENTERS", 24)
    monkeypatch.setattr("jaxssl.methods.auto.votes.MAX_CENTERS", 24)
    X, y = blobs(600, d=150, gap=8)
    partial = first_labels(y, 15)
    model = fit(X, partial)
    assert model.model_.landmarks.points.shape == (3, 130, 128) and error(model, y, partial) < 0.03


def test_the_report_reads_with_the_users_row_names():
    report = Report(
        0.125, (0.05, 0.25), 0.2, "yes", np.arange(12), np.arange(0), np.array([3, 1]), np.array([2])
    )
    assert "12.5% (90% interval 5.0% to 25.0%)" in str(report) and "label next: 3, 1" in str(report)
    lines = report.describe("abcdefghijkl").splitlines()
    assert [line.split(": ")[1] for line in lines[2:]] == [
        "a, b, c, d, e, f, g, h, i, j and 2 more",
        "none",
        "c",
        "d, b",
    ]

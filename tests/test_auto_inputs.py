"""`AutoClassifier` on awkward tables. Most have the shape of those in test_auto.py, and share its code."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import jaxssl
from tests.reference import blobs, first_labels
from tests.test_auto import N, error, fit

pytestmark = [
    pytest.mark.xdist_group("auto"),
    pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning"),
]


def rival_error(rival, X, y, partial):
    return 1 - rival.fit(X[partial >= 0], y[partial >= 0]).score(X[partial < 0], y[partial < 0])


def peak_gigabytes(script):
    """Run a script in a new process, which has only its own peak of memory."""
    script += "\nprint(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) / 1e6


def word_counts(n, n_words, length=60):
    """Four topics. A fifth of a text's words are its topic's own, and the rest follow Zipf's law."""
    random, y = np.random.default_rng(0), np.arange(n) % 4
    common, own = 1 / np.arange(1, n_words + 1), random.permutation(n_words)[: n_words // 5].reshape(4, -1)
    rows = np.repeat(np.arange(n), length)
    topical = own[y[rows], random.integers(own.shape[1], size=len(rows))]
    words = np.where(
        random.random(len(rows)) < 0.2, topical, random.choice(n_words, len(rows), p=common / common.sum())
    )
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(n, n_words)), y


@pytest.mark.parametrize(("copies", "jitter"), [(2, 0), (3, 0), (2, 0.005)])
@pytest.mark.slow
@pytest.mark.contract
def test_copies_of_a_row_do_not_vouch_for_each_other(copies, jitter):
    gaps, holds = [], []
    for seed in range(15):
        X, y = blobs(N // copies, gap=1, seed=seed)
        X, y, partial = (np.repeat(a, copies, 0) for a in (X, y, first_labels(y, 10 // copies)))
        model = fit(X + np.random.default_rng(seed).normal(0, jitter, X.shape), partial)
        truth, (low, high) = error(model, y, partial), model.report_.interval
        gaps.append(model.report_.error - truth)
        holds.append(low <= truth <= high)
    assert abs(np.mean(gaps)) < 0.1 and np.mean(holds) >= 0.8


@pytest.mark.slow
def test_a_table_given_twice_is_no_more_evidence_than_given_once():
    X, y = blobs(N // 2, gap=2)
    partial = first_labels(y, 5)
    once, twice = fit(X, partial), fit(np.tile(X, (2, 1)), np.tile(partial, 2))
    np.testing.assert_allclose(twice.predict_proba(X), once.predict_proba(X), atol=0.03)
    np.testing.assert_allclose(twice.report_.interval, once.report_.interval, atol=0.03)


def test_in_a_table_of_categories_a_row_is_answered_by_its_labeled_copies():
    X = (np.arange(N)[:, None] >> np.arange(4)) % 2.0
    y = np.where(X[:, 3] == 1, X[:, :3].sum(1) % 2, 2).astype(int)  # no row's class follows from the others'
    partial = np.where(np.arange(N) < 32, y, -1)
    model = fit(X, partial)
    assert error(model, y, partial) == 0 and model.score(X, y) == 1


@pytest.mark.parametrize(("counts", "losses_allowed"), [((25, 3, 2), 0), ((28, 1, 1), 2)])
@pytest.mark.slow
@pytest.mark.contract
def test_rare_classes_are_found_and_their_labels_are_not_called_wrong(counts, losses_allowed):
    y, found, accused = np.repeat([0, 1, 2], [153, 18, 9]), [], []
    partial = first_labels(y, counts)
    given = partial >= 0
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(N, 4)) + 2.5 * np.eye(3, 4)[y]
        model, rival = fit(X, partial), LogisticRegression().fit(X[given], y[given]).predict(X)
        found.append(
            [np.bincount(y[~given & (z == y)], minlength=3)[1:] for z in (model.transduction_, rival)]
        )
        accused += np.isin(np.flatnonzero(partial > 0), model.report_.suspect).tolist()
    ours, rivals = np.swapaxes(found, 0, 1)
    # A class's only label may be unlike the rest of it.
    assert ((ours == 0) & (rivals > 0)).sum() <= losses_allowed
    assert ours.sum() >= rivals.sum() and np.mean(accused) < 0.05


@pytest.mark.slow
def test_rounding_does_not_choose_among_equal_or_absent_principal_axes():
    random, y = np.random.default_rng(0), np.arange(N) % 3
    equal = np.eye(N, 150) + np.eye(N, 150, -150)
    absent = blobs(N, gap=2)[0] @ random.normal(size=(4, 150))
    for X in equal, absent:
        partial, order = first_labels(y, 8), random.permutation(N)
        new = X + random.normal(0, X.std() / 3, X.shape)
        moved = fit(3.7 * X[order] + 0.1, partial[order]).predict_proba(3.7 * new + 0.1)
        np.testing.assert_allclose(moved, fit(X, partial).predict_proba(new), atol=1e-4)


@pytest.mark.slow
def test_thresholds_on_one_column_among_fifty():
    errors = []
    for seed in range(6):
        X = np.random.default_rng(seed).lognormal(0, seed % 3 + 0.1, (800, 50))
        y = np.digitize(X[:, 17], np.quantile(X[:, 17], [0.2, 0.4, 0.6, 0.8]))
        partial = first_labels(y, 5)
        errors.append(error(fit(X, partial), y, partial))
    assert np.mean(errors) < 0.1


@pytest.mark.slow
def test_two_columns_among_fifty_that_decide_only_together():
    X = np.random.default_rng(0).normal(size=(800, 50))
    y = (X[:, 3] * X[:, 40] > 0).astype(int)
    partial = first_labels(y, 40)
    assert error(fit(X, partial), y, partial) < 0.15


@pytest.mark.slow
def test_more_labels_keep_helping():
    X = np.random.default_rng(0).random((14_000, 2))
    y = np.floor(12 * X).sum(1).astype(int) % 2
    partial = np.where(np.arange(len(y)) < 10_000, y, -1)
    model = fit(X, partial)
    assert error(model, y, partial) <= rival_error(KNeighborsClassifier(1), X, y, partial)
    assert model.report_.error == pytest.approx(error(model, y, partial), abs=0.02)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_long_table_may_be_fully_labeled():
    script = """
import numpy as np, jaxssl
X = np.random.default_rng(0).normal(size=(200_000, 10))
model = jaxssl.AutoClassifier().fit(X, X[:, 0] * X[:, 1] > 0)
new = X[:2000, ::-1]
assert model.score(new, new[:, 0] * new[:, 1] > 0) > 0.8
"""
    assert peak_gigabytes(script) < 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_follows_the_entries_of_a_sparse_table(tmp_path):
    X, y = word_counts(2000, 50_000, length=70)
    scipy.sparse.save_npz(tmp_path / "X.npz", X)
    np.save(tmp_path / "y.npy", first_labels(y, 10))
    script = f"""
import os, numpy as np, scipy.sparse, jaxssl
os.chdir({str(tmp_path)!r})
X, y = scipy.sparse.load_npz("X.npz"), np.load("y.npy")
model = jaxssl.AutoClassifier().fit(X, y)
jaxssl.save(model, "model")
assert (jaxssl.load("model").predict(X) == model.transduction_)[y < 0].all()
"""
    assert peak_gigabytes(script) < 1.5 and (tmp_path / "model").stat().st_size < 25e6


@pytest.mark.slow
@pytest.mark.parametrize("weigh", [lambda X: X, TfidfTransformer().fit_transform], ids=["counts", "tf-idf"])
def test_words_sparse_or_dense_are_classified_as_well_as_by_logistic_regression(weigh):
    X, y = word_counts(1000, 10_000)
    X, partial = weigh(X), first_labels(y, 20)
    sparse, dense = fit(X, partial), fit(X.toarray(), partial)
    assert error(sparse, y, partial) < rival_error(LogisticRegression(C=100), X, y, partial)
    np.testing.assert_allclose(sparse.label_distributions_, dense.label_distributions_, atol=1e-6)
    assert sparse.model_.views.projection.size < X.shape[1] * 128


@pytest.mark.slow
def test_a_class_far_smaller_than_a_landmarks_share_is_found():
    y = np.append(np.arange(60_000) % 2, [2] * 15)
    X = np.random.default_rng(1).normal(size=(len(y), 5))
    X = np.where(y[:, None] == 2, X / 2 + [0, 6, 0, 0, 0], X + np.outer(y, [4, 0, 0, 0, 0]))
    partial = np.where((np.arange(len(y)) < 10) | (np.arange(len(y)) >= len(y) - 5), y, -1)
    named = fit(X, partial).transduction_ == 2
    assert named[y == 2].all() and named[y != 2].mean() < 0.0005


@pytest.mark.slow
@pytest.mark.contract
def test_a_deciding_column_of_whole_numbers_is_found():
    """Labels then coincide in the learned metric."""
    for seed in range(5):
        rows = np.random.default_rng(seed).integers(0, 10, (180, 50))
        classes = rows[:, 0] // 2
        labeled = jaxssl.few_label_splits(classes, 8, 1).labeled[0]
        assert (
            np.mean(
                jaxssl.AutoClassifier().fit(rows, np.where(labeled, classes, -1)).transduction_ != classes
            )
            < 0.1
        )


@pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
def test_a_class_of_identical_rows_that_nobody_labeled_is_unfamiliar():
    classes = np.arange(180) % 3
    rows = np.eye(3)[classes] + np.random.default_rng(0).normal(0, 0.1, (180, 3))
    rows[-25:] = 30
    report = jaxssl.AutoClassifier().fit(rows, np.where(np.arange(180) < 30, classes, -1)).report_
    assert set(report.unfamiliar[:25]) == set(range(155, 180))


@pytest.mark.parametrize("mark", ["?", "Unknown", "not labeled"])
def test_a_word_that_fills_most_of_y_is_not_taken_for_a_class(mark):
    rows, names = np.arange(30.0)[:, None], np.where(np.arange(30) < 8, np.resize(["a", "b"], 30), mark)
    with pytest.raises(ValueError, match="could be a class or could mark unlabeled rows"):
        jaxssl.AutoClassifier().fit(rows, names)
    assert mark in jaxssl.AutoClassifier().fit(rows, np.ma.array(names)).classes_

"""Labels and tables on which a default once gave a wrong answer that looked right."""

import multiprocessing
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

import jaxssl
from jaxssl.estimators import resources
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs()
LABELED = np.arange(60) < 12
PARTIAL = np.where(LABELED, y, -1)


def fit(labels, rows=X, **options):
    return jaxssl.SSELMClassifier(n_hidden=20).fit(rows, labels, **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint64])
def test_minus_one_in_an_unsigned_array_is_no_class(dtype):
    wrapped = PARTIAL.astype(dtype)
    np.testing.assert_array_equal(fit(wrapped).transduction_, fit(PARTIAL).transduction_)
    assert not jaxssl.few_label_splits(wrapped, 2).labeled[:, ~LABELED].any()


def test_255_is_refused_where_it_could_be_a_class():
    gray = np.array([0, 128, 255], np.uint8)[y]
    with pytest.raises(ValueError, match="255 could be a class"):
        fit(gray)
    with pytest.raises(ValueError, match="Most of y is 255"):
        fit(PARTIAL.astype(np.uint8).tolist())
    assert len(fit(pd.Series(PARTIAL.astype(np.uint8), dtype="UInt8")).classes_) == 3
    assert fit(np.ma.array(gray, mask=~LABELED)).classes_.tolist() == [0, 128, 255]


def test_minus_one_beside_another_mark_is_refused_and_a_mask_keeps_it():
    signs = y - 1
    for labels in (
        np.where(LABELED, signs, np.nan),
        np.where(LABELED, signs, None),
        np.where(LABELED, signs.astype(str), ""),
    ):
        with pytest.raises(ValueError, match=r"both -1 and empty values.*np\.ma\.array"):
            fit(labels)
    model = fit(np.ma.array(signs, mask=~LABELED))
    np.testing.assert_array_equal(model.transduction_, fit(PARTIAL).transduction_ - 1)
    assert model.score(X, signs) == np.mean(model.predict(X) == signs)
    batches = jaxssl.ELMClassifier(n_hidden=20).partial_fit(X, signs, classes=[-1, 0, 1])
    assert set(batches.predict(X)) == {-1, 0, 1}


def test_masked_and_minus_one_real_targets_are_not_learned():
    model, targets = jaxssl.SSELMRegressor(n_hidden=20), X[:, 0] + 9
    expected = model.fit(X, np.where(LABELED, targets, np.nan)).transduction_
    np.testing.assert_array_equal(model.fit(X, np.ma.array(targets, mask=~LABELED)).transduction_, expected)
    with pytest.raises(ValueError, match="Most of y is -1"):
        model.fit(X, np.where(LABELED, targets, -1))


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "int64[pyarrow]", "category"])
def test_nullable_integers_come_back_as_integers(dtype):
    assert fit(pd.Series(y, dtype=dtype).mask(~LABELED)).transduction_.dtype.kind == "i"


def documents(n=400, words=3000, topics=4, length=60):
    """Word counts: all topics share a Zipf background, and each favors words of its own."""
    random, topic = np.random.default_rng(0), np.arange(n) % topics
    chances = np.tile(1 / np.arange(10, words + 10), (topics, 1))
    for row in chances:
        row[random.choice(words // 5, 60, replace=False)] += 0.03
    chances /= chances.sum(1, keepdims=True)
    return scipy.sparse.csr_array(random.multinomial(random.poisson(length, n), chances[topic]) * 1.0), topic


@pytest.mark.parametrize("kind", [jaxssl.SSELMClassifier, jaxssl.LapRLS])
@pytest.mark.slow
@pytest.mark.contract
def test_defaults_suit_word_counts_and_tf_idf(kind):
    counts, topic = documents()
    labeled = np.arange(len(topic)) < 20
    for rows in counts, TfidfTransformer().fit_transform(counts), counts.toarray():
        baseline = 1 - LogisticRegression().fit(rows[labeled], topic[labeled]).score(rows, topic)
        assert (
            np.mean(kind().fit(rows, np.where(labeled, topic, -1)).transduction_ != topic) < baseline + 0.05
        )


@pytest.mark.slow
def test_rs3ml_says_which_triplets_it_took_and_a_sweep_takes_one_kind():
    rows, classes = reference.blobs(200, gap=2.0)
    masks = np.arange(200) < np.array([[160], [161]])
    model = jaxssl.RS3ML(max_steps=8)
    with warnings.catch_warnings(action="ignore"):
        assert [model.fit(rows, np.where(mask, classes, -1)).triplets_ for mask in masks] == ["all", "mined"]
        assert model.set_params(triplets="all").fit(rows, np.where(masks[1], classes, -1)).triplets_ == "all"
        assert model.fit(rows, triplets=[[0, 3, 1]]).triplets_ == "given"
    auto, mined = (
        jaxssl.sweep(model.set_params(triplets=each), rows, classes, jaxssl.Splits(masks))
        for each in ("auto", "mined")
    )
    assert auto.identical(mined) and '"triplets": "mined"' in auto.attrs["settings"]


@pytest.mark.parametrize("kind", [jaxssl.KernelBeta, jaxssl.KernelA])
def test_rounding_does_not_choose_among_equal_eigenvalues(kind):
    """All columns of a full lattice play the same part, so its kernel's eigenvalues come in equal sets."""
    rows = np.argwhere(np.ones((3, 3, 3, 3))) * 1.0
    partial = np.where(np.arange(81) % 5 == 0, rows[:, 0] * rows[:, 1] > rows[:, 2], -1)
    order, noise = np.random.default_rng(0).permutation(81), np.random.default_rng(1).normal(size=rows.shape)
    plain = kind(n_components=8).fit(rows, partial).transform(rows)
    moved = kind(n_components=8).fit((rows + 1e-14 * noise)[order], partial[order]).transform(rows)
    np.testing.assert_allclose(pdist(moved), pdist(plain), atol=1e-6)


def test_a_metric_can_feed_a_supervised_classifier():
    nearest = KNeighborsClassifier(1)
    pipeline = make_pipeline(jaxssl.SDA(), SelfTrainingClassifier(nearest, max_iter=0)).fit(X, PARTIAL)
    Z = pipeline[0].transform(X)
    np.testing.assert_array_equal(pipeline.predict(X), nearest.fit(Z[LABELED], y[LABELED]).predict(Z))


def test_a_graph_may_come_from_the_pure_functions_and_a_cut_one_points_to_sweep():
    graph = jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 4), weighting="binary")
    W = reference.affinity(X, 4)
    np.testing.assert_allclose(fit(PARTIAL, graph=graph).coef_, fit(PARTIAL, graph=W).coef_, atol=1e-9)
    search = GridSearchCV(
        jaxssl.SSELMClassifier(), {"C": [1]}, cv=jaxssl.LabeledKFold(2), error_score="raise"
    )
    for given in W, graph:
        with pytest.raises((TypeError, ValueError), match=r"use jaxssl\.sweep\(.*graph=W\)"):
            search.fit(X, PARTIAL, graph=given)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_work_in_a_forked_process_is_refused():
    fit(PARTIAL)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        splits = jaxssl.Splits(LABELED)
        for work in (
            (fit, [PARTIAL]),
            (jaxssl.sweep, [jaxssl.LapRLS(), X, y, splits]),
            (jaxssl.fit_scaler, [X]),
        ):
            with pytest.raises(RuntimeError, match='"spawn"'):
                pool.apply_async(*work).get(20)


@pytest.mark.parametrize(
    ("membership", "limited", "files"),
    [
        ("4:memory:/docker/abc", "memory", ("memory.limit_in_bytes", "total_rss")),
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7", ("memory.max", "anon")),
        ("3:cpu,memory:/slurm/job_7\n0::/", "cpu,memory/slurm/job_7", ("memory.limit_in_bytes", "total_rss")),
    ],
)
def test_the_limit_of_any_enclosing_cgroup_is_kept(membership, limited, files, tmp_path, monkeypatch):
    (tmp_path / limited).mkdir(parents=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    (tmp_path / limited / files[0]).write_text("500000000\n")
    (tmp_path / limited / "memory.stat").write_text(f"file 7\n{files[1]} 499999000\n")
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_GROUP_ROOT", tmp_path)
    assert resources.free_memory() == 1000
    with pytest.raises(MemoryError, match="are free"):
        fit(PARTIAL)

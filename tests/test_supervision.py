"""Supervision other than one class for each row: pairs, and several tags. Also y's order and type."""

import cvxpy
import numpy as np
import pandas as pd
import pytest

import jaxssl
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs(48)
PARTIAL = reference.first_labels(y, [3, 4, 4])
EVERY_PAIR = np.column_stack(np.triu_indices(11, 1))
ENDS = np.flatnonzero(PARTIAL >= 0)[EVERY_PAIR]
SIMILAR, DISSIMILAR = ENDS[y[ENDS[:, 0]] == y[ENDS[:, 1]]], ENDS[y[ENDS[:, 0]] != y[ENDS[:, 1]]]
TAGS = np.column_stack([y == 0, X[:, 1] > np.median(X[:, 1]), y != 1]).astype(float)
SOME_TAGS = np.where(np.random.default_rng(0).random(TAGS.shape) < 0.3, TAGS, np.nan)


@pytest.mark.parametrize("kind", [jaxssl.LRML, jaxssl.S3ML])
def test_all_pairs_of_the_labels_give_the_labels_metric(kind):
    from_pairs = kind().fit(X, pairs=(SIMILAR, DISSIMILAR[:, ::-1])).get_mahalanobis_matrix()
    np.testing.assert_allclose(from_pairs, kind().fit(X, PARTIAL).get_mahalanobis_matrix(), atol=1e-7)


def test_rs3ml_on_pairs_reaches_cvxpys_optimum(x64):
    Z, M = (X - X.mean(0)) / X.std(0), cvxpy.Variable((4, 4), PSD=True)
    near, far = (
        cvxpy.diag(gaps @ M @ gaps.T) for gaps in (Z[p[:, 0]] - Z[p[:, 1]] for p in (SIMILAR, DISSIMILAR))
    )
    hinge = cvxpy.mean(cvxpy.pos(1 + near[:, None] - far[None]))
    R = np.asarray(jaxssl.neighbor_scatter(Z))
    best = cvxpy.Problem(
        cvxpy.Minimize(hinge + 0.3 * cvxpy.trace(R @ M) + 0.003 * cvxpy.sum(cvxpy.abs(M)))
    ).solve()
    model = jaxssl.RS3ML().fit(X, pairs=(SIMILAR, DISSIMILAR))
    assert model.lower_bound_ - 1e-6 <= best <= model.objective_ + 1e-6 <= 1.011 * best


def test_pairs_that_cannot_serve_are_named():
    for pairs, message in [
        (SIMILAR, r"must be \(similar, dissimilar\)"),
        ((SIMILAR, []), "no dissimilar pair"),
        ((SIMILAR, [[0, 48]]), "outside 0..47"),
        (([[1, 1]], DISSIMILAR), "names a row twice"),
        (([[1, 2]], [[2, 1]]), "Rows 1 and 2 are listed both"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxssl.RS3ML().fit(X, pairs=pairs)
    with pytest.raises(ValueError, match="give only one"):
        jaxssl.LRML().fit(X, PARTIAL, pairs=(SIMILAR, DISSIMILAR))


@pytest.mark.parametrize("kind", [jaxssl.ELMClassifier, jaxssl.SSELMClassifier])
def test_tags_equal_a_fit_of_two_classes_for_each(kind, tmp_path):
    model = kind(n_hidden=20).fit(X, SOME_TAGS)
    for tag, known in enumerate(SOME_TAGS.T):
        alone = kind(n_hidden=20).fit(X, known)
        np.testing.assert_allclose(model.decision_function(X)[:, tag], alone.decision_function(X), atol=1e-7)
        np.testing.assert_allclose(model.predict_proba(X)[:, tag], alone.predict_proba(X)[:, 1], atol=1e-7)
        if hasattr(alone, "transduction_"):
            np.testing.assert_array_equal(model.transduction_[:, tag], alone.transduction_)
    named = pd.DataFrame(SOME_TAGS, columns=["a", "b", "c"]).astype("boolean")
    for form in (
        np.nan_to_num(SOME_TAGS, nan=-1).astype(int),
        np.ma.array(TAGS, mask=np.isnan(SOME_TAGS)),
        named,
    ):
        jaxssl.save(kind(n_hidden=20).fit(X, form), tmp_path / "model")
        np.testing.assert_array_equal(jaxssl.load(tmp_path / "model").predict(X), model.predict(X))
    assert model.score(X, TAGS) == (model.predict(X) == TAGS).all(1).mean()
    assert model.fit(X, named).score(X, named[["c", "a", "b"]]) == model.score(X, named)
    tested = np.concatenate([test for _, test in jaxssl.LabeledKFold(3).split(X, named)])
    assert sorted(tested) == np.flatnonzero(named.notna().any(axis=1)).tolist()
    assert model.fit(X, PARTIAL).predict(X).shape == (48,)


def test_tags_that_cannot_serve_are_named():
    for tags, message in (2 * TAGS, "holds tags: 1, 0"), (np.where(TAGS, 1, np.nan), "tag 0 is 0 in no row"):
        with pytest.raises(ValueError, match=message):
            jaxssl.ELMClassifier().fit(X, tags)


def test_an_index_in_another_order_is_refused():
    frame, W = pd.DataFrame(X), pd.DataFrame(reference.affinity(X, 4))
    labels, splits = pd.Series(PARTIAL), jaxssl.Splits(PARTIAL >= 0)
    for call in [
        lambda: jaxssl.ELMClassifier().fit(frame, labels[::-1]),
        lambda: jaxssl.AutoClassifier().fit(frame[::-1], labels),
        lambda: jaxssl.SSELMClassifier().fit(frame, labels, graph=W.iloc[::-1, ::-1]),
        lambda: jaxssl.Poisson().fit(X, labels, graph=W.iloc[:, ::-1]),
        lambda: jaxssl.sweep(jaxssl.SDA(), frame, pd.Series(y)[::-1], splits),
    ]:
        with pytest.raises(ValueError, match="in another order"):
            call()
    with pytest.raises(ValueError, match="edge_graph"):
        jaxssl.GCN().fit(X, PARTIAL, graph=ENDS.T)


def test_labels_in_numpys_string_type_are_saved(tmp_path):
    labels = np.array(["a", "b", "c", ""], np.dtypes.StringDType())[PARTIAL]
    jaxssl.save(jaxssl.ELMClassifier(n_hidden=20).fit(X, labels), tmp_path / "model")
    assert jaxssl.load(tmp_path / "model").classes_.tolist() == ["a", "b", "c"]

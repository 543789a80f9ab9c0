"""Probabilities, intervals and sample weights of the least-squares methods, and SS-ELM's own defaults."""

import jax
import numpy as np
import pytest
from sklearn.datasets import make_moons

import jaxssl
from jaxssl import ELMClassifier, ELMRegressor, LapRLS, SSELMClassifier, SSELMRegressor
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs(180, gap=1.2)
PARTIAL = reference.first_labels(y, 15)


def small(kind, **settings):
    return kind(**settings, **({} if kind is LapRLS else {"n_hidden": 20}))


@pytest.mark.parametrize("kind", [ELMClassifier, SSELMClassifier, LapRLS])
def test_probabilities_are_calibrated_and_agree_with_the_predictions(kind):
    gaps = []
    for labeled in jaxssl.few_label_splits(y, 15, 8).labeled:
        model = small(kind).fit(X, np.where(labeled, y, -1))
        chances = model.predict_proba(X)
        np.testing.assert_allclose(chances.sum(1), 1)
        np.testing.assert_array_equal(chances.argmax(1), model.predict(X))
        gaps.append(np.mean(chances.max(1) - (chances.argmax(1) == y), where=~labeled))
    assert abs(np.mean(gaps)) < 0.06


def test_labels_that_say_nothing_give_doubt_and_batches_are_calibrated_too():
    noise = np.random.default_rng(0).integers(3, size=180)
    model = small(ELMClassifier)
    for rows in np.split(np.arange(180), 3):
        model.partial_fit(X[rows], noise[rows], classes=[0, 1, 2])
    assert model.held_out_.real.sum() == 180 and model.predict_proba(X).max(1).mean() < 0.45


@pytest.mark.parametrize("kind", [ELMRegressor, SSELMRegressor])
def test_intervals_hold_their_share_of_each_output_and_widen_far_from_the_labels(kind):
    random, covered = np.random.default_rng(0), []
    for _ in range(12):
        Y = np.column_stack([np.sin(X[:, 0]), 100 * X[:, 1]]) + random.normal(size=(180, 2)) * [0.3, 50]
        labeled = random.permutation(180) < 50
        model = small(kind).fit(X, np.where(labeled[:, None], Y, np.nan))
        low, high = model.predict_interval(X)
        covered.append(((low <= Y) & (high >= Y))[~labeled].mean(0))
    np.testing.assert_allclose(np.mean(covered, 0), 0.9, atol=0.04)
    assert np.ptp(model.predict_interval(10 * X), axis=0).mean() > 1.2 * (high - low).mean()
    with pytest.raises(ValueError, match="coverage must lie between 0 and 1"):
        model.predict_interval(X, 90)


@pytest.mark.parametrize("balanced", [False, True])
def test_sample_weights_give_the_weighted_ridge(balanced):
    weights, labeled = np.resize([1.0, 0.0, 2.5, 7.0], 180), PARTIAL >= 0
    model = small(ELMClassifier, C=3.0, balanced=balanced).fit(X, PARTIAL, np.where(labeled, weights, np.nan))
    H, Y, w = model.hidden_features(X), np.eye(3)[y], weights * labeled
    w = 3 * (w / (w @ Y)[y] if balanced else w)
    np.testing.assert_allclose(model.coef_, np.linalg.solve(np.eye(20) + H.T * w @ H, H.T * w @ Y), atol=1e-9)
    for bad, message in (
        (-weights, "not negative; row 0"),
        (weights[1:], "the shape"),
        (0 * weights, "of zero"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(X, PARTIAL, sample_weight=bad)


@pytest.mark.slow
@pytest.mark.contract
def test_sselm_ignores_a_graph_that_misleads_and_keeps_one_that_helps():
    random = np.random.default_rng(0)
    sides = np.arange(180) % 2
    clouds = np.column_stack([random.normal(size=(180, 3)), 0.01 * random.normal(size=180)])
    clouds[:, 3] += 0.03 * sides
    ring = np.roll(np.eye(180), 1, 1)  # joins each row to one of the other class
    model = small(SSELMClassifier).fit(clouds, reference.first_labels(sides, 20), graph=ring)
    assert (model.C_, model.lam_, model.propagated_) == (pytest.approx(20), 0, False)
    same = small(SSELMClassifier, C=20, lam=0).fit(clouds, reference.first_labels(sides, 20), graph=ring)
    np.testing.assert_allclose(model.coef_, same.coef_, atol=1e-9)
    moons, sides = make_moons(180, noise=0.05, random_state=0)
    assert SSELMClassifier().fit(moons, reference.first_labels(sides, 3)).lam_ == 100
    assert (
        small(SSELMClassifier, lam=2).fit(X, PARTIAL).C_
        == 1e4
        == 100 * small(SSELMClassifier, C=1).fit(X, PARTIAL).lam_
    )


def test_the_choice_among_the_defaults_does_not_see_the_label_that_is_left_out(x64):
    """Each lane makes one label wrong, which often tips the choice."""
    rows, classes = reference.blobs(60, gap=1.0)
    labels = jaxssl.class_labels(classes, np.arange(60) < 24, n_classes=3)

    @jax.jit
    @jax.vmap
    def fit(targets):
        model = jaxssl.fit_sselm(
            jax.random.key(0), rows, labels._replace(targets=targets), n_hidden=20, leave_one_out=True
        )
        return model.left_out, model.summary.lam

    moved = np.where(np.eye(24, dtype=bool)[..., None], np.roll(labels.targets, 1, 1), labels.targets)
    left_out, lams = fit(np.concatenate([labels.targets[None], moved]))
    assert len(set(lams.tolist())) == 2
    np.testing.assert_allclose(np.diagonal(left_out[1:]).T, left_out[0], atol=1e-6)


@pytest.mark.parametrize(
    "kind", [jaxssl.SSELMClassifier, pytest.param(jaxssl.AutoClassifier, marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
def test_after_a_graph_new_rows_are_calibrated_without_it(kind):
    random = np.random.default_rng(0)
    classes = np.arange(1300) % 3
    rows = random.normal(size=(1300, 30)) + 0.5 * np.eye(3, 30)[classes]
    rows = rows[:, :4] > 0.2 if kind is jaxssl.AutoClassifier else rows
    edges = random.random((300, 300)) < np.where(classes[:300, None] == classes[:300], 0.05, 0.001)
    model = kind().fit(rows[:300], np.where(np.arange(300) < 30, classes[:300], -1), graph=edges)
    chances = model.predict_proba(rows[300:])
    assert chances.max(1).mean() == pytest.approx(np.mean(chances.argmax(1) == classes[300:]), abs=0.1)
    if kind is jaxssl.SSELMClassifier:
        assert model.predict_proba(rows[:300]).max(1).mean() > 0.8

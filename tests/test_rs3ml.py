import jax
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import jaxssl
from jaxssl import RS3ML
from jaxssl.solvers import certified, hinge
from tests import metric_reference as reference
from tests.metric_reference import standardized, table
from tests.reference import first_labels


def exact(model, X, triplets):
    R, l1 = reference.neighbor_scatter(X), model.penalty == "l1"
    return reference.hinge_problem(
        X, triplets, model.lam1 * R + (not l1) * model.lam2 * np.eye(len(R)), l1 * model.lam2
    )


def assert_optimal(model, X, triplets):
    objective, best = exact(model, X, triplets)
    M = model.get_mahalanobis_matrix()
    assert model.converged_
    assert model.objective_ == pytest.approx(objective(M)) == model.objective_history_[-1]
    assert model.lower_bound_ * (1 - 1e-6) <= objective(best)
    assert objective(M) <= 1.01 * objective(best)
    assert np.linalg.eigvalsh(M)[0] > -1e-12 * M.max()
    return M, best


@pytest.mark.parametrize("penalty", ["l1", "trace"])
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize(("lam1", "lam2"), [(0.3, 0.003), (0.0, 0.05), (0.01, 0.0), (0.1, 0.1)])
def test_reaches_the_optimum_and_its_zeros(penalty, correlated, lam1, lam2):
    X, _, partial = table(correlated=correlated)
    model = RS3ML(lam1=lam1, lam2=lam2, penalty=penalty, standardize=False).fit(X, partial)
    M, best = assert_optimal(model, X, reference.all_triplets(partial))
    if penalty == "l1" and lam2:
        zeros = np.abs(best) < 1e-6 * best.max()
        assert (M[zeros] == 0).sum() >= zeros.sum() / 2


@pytest.mark.slow
def test_wine_reaches_the_optimum_and_names_what_it_drops():
    X, y = jaxssl.datasets.load("wine")
    X, partial, names = standardized(X), first_labels(y, 5), np.array(jaxssl.datasets.feature_names("wine"))
    model = RS3ML(lam1=0.1, lam2=0.03).fit(pd.DataFrame(X, columns=names), partial)
    M, best = assert_optimal(model, X, reference.all_triplets(partial))
    assert list(model.dropped_features_) == list(names[~M.any(0)])
    assert set() < set(model.dropped_features_) <= set(names[np.diag(best) < 1e-6])


def test_adam_reaches_the_optimum():
    X, _, partial = table()
    model = RS3ML(optimizer=optax.adam(0.1), standardize=False).fit(X, partial)
    assert_optimal(model, X, reference.all_triplets(partial))
    assert model.objective_ != RS3ML(standardize=False).fit(X, partial).objective_


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_optimizer_with_a_line_search_nears_the_optimum():
    X, _, partial = table()
    model = RS3ML(optimizer=optax.lbfgs(), max_steps=80).fit(X, partial)
    assert model.objective_ <= 1.01 * RS3ML().fit(X, partial).objective_


def test_says_when_it_has_not_converged():
    X, _, partial = table(correlated=True)
    with pytest.warns(ConvergenceWarning):
        model = RS3ML(max_steps=8).fit(X, partial)
    assert not model.converged_
    assert model.objective_ > 1.01 * model.lower_bound_


def test_a_smaller_tolerance_is_met():
    X, _, partial = table()
    model = RS3ML(tol=1e-4, standardize=False).fit(X, partial)
    objective, best = exact(model, X, reference.all_triplets(partial))
    assert model.objective_ <= 1.0001 * objective(best)
    assert (np.diff(model.objective_history_) <= 0).all()


def test_own_triplets_mean_the_callers_rows():
    X, y, _ = table()
    triplets = reference.all_triplets(np.where(np.arange(60) % 5 == 4, y, -1))[::3]
    assert_optimal(RS3ML(standardize=False).fit(X, triplets=triplets), X, triplets)


@pytest.mark.parametrize(
    ("triplets", "message"),
    [
        ([], "no triplet"),
        ([[0, 1]], "3 columns"),
        ([[0.5, 1, 2]], "row numbers"),
        ([[0, 1, 2], [0, 1, 60]], "Triplet 1.*outside"),
        ([[0, 1, -1]], "outside"),
        ([[3, 1, 3]], "twice"),
    ],
)
def test_bad_triplets_are_refused(triplets, message):
    with pytest.raises(ValueError, match=message):
        RS3ML().fit(table()[0], triplets=triplets)


def test_a_bad_optimizer_is_refused():
    with pytest.raises(ValueError, match="optimizer of RS3ML must be"):
        RS3ML(optimizer=optax.adam).fit(*table()[::2])


def test_a_singleton_is_only_an_impostor():
    X, y, _ = table()
    partial = first_labels(y, [1, 3, 10])
    assert_optimal(RS3ML(standardize=False).fit(X, partial), X, reference.all_triplets(partial))
    with pytest.raises(ValueError, match="no triplet"):
        RS3ML().fit(X, first_labels(y, 1))


def test_the_matrix_is_in_the_users_units():
    X, _, partial = table()
    units = np.array([1e-6, 1, 1e6, 1, 3, 1])
    plain, model = RS3ML().fit(X, partial), RS3ML().fit(X * units + 5 * units, partial)
    M = model.get_mahalanobis_matrix() * np.outer(units, units)
    np.testing.assert_allclose(M, plain.get_mahalanobis_matrix(), atol=1e-8)
    np.testing.assert_allclose((model.components_ * units).T @ (model.components_ * units), M, atol=1e-10)
    np.testing.assert_allclose(model.transform(X * units + 5 * units), plain.transform(X), atol=1e-6)


@pytest.mark.parametrize("lam2", [0.0, 0.01])
@pytest.mark.parametrize("standardize", [False, True])
def test_constant_and_repeated_columns(lam2, standardize):
    X, _, partial = table()
    X[:, 4], X[:, 5] = 7.0, X[:, 0]
    model = RS3ML(lam2=lam2, standardize=standardize).fit(X, partial)
    assert model.converged_
    assert "x4" in model.dropped_features_
    assert np.abs(model.get_mahalanobis_matrix()).max() < 10


def test_a_collapse_is_reported():
    X, y, partial = table()
    with pytest.warns(UserWarning, match="collapsed"):
        model = RS3ML(lam2=1e6).fit(X, partial)
    assert not model.get_mahalanobis_matrix().any()
    result = jaxssl.sweep(RS3ML(), X, y, jaxssl.Splits(partial[None] >= 0), {"lam2": [0, 1e-2, 1e2, 1e6]})
    assert result["ok"].values.tolist() == [[True, True, False, False]]


def test_the_papers_algorithm_as_written():
    X, _, partial = table()
    i, j, k = reference.all_triplets(partial).T
    A = np.einsum("ta,tb->tab", X[i] - X[j], X[i] - X[j]) - np.einsum("ta,tb->tab", X[i] - X[k], X[i] - X[k])
    M, cost = np.eye(6), 0.3 * reference.neighbor_scatter(X) + 0.003 * np.eye(6)
    for _ in range(20):
        violated = 1 + (A * M).sum((1, 2)) > 0
        values, vectors = np.linalg.eigh(M - 0.05 * (A[violated].sum(0) / len(A) + cost))
        M = vectors * values.clip(0) @ vectors.T
    model = RS3ML(solver="paper", penalty="trace", step_size=0.05, max_steps=20, standardize=False)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, partial)
    np.testing.assert_allclose(model.get_mahalanobis_matrix(), M, atol=1e-10)
    assert len(model.objective_history_) == 21

    model.fit(X + 50 * np.eye(6)[np.arange(60) % 3], partial)  # no triplet is violated at the start
    np.testing.assert_array_equal(model.get_mahalanobis_matrix(), np.eye(6))
    assert (model.n_iter_, model.converged_) == (0, False)


@pytest.mark.parametrize(
    ("similarity", "density"), [(True, True), (True, False), (False, True), (False, False)]
)
def test_neighbor_scatter(x64, similarity, density):
    X = table()[0]
    R = jaxssl.neighbor_scatter(X, use_similarity=similarity, use_density=density)
    np.testing.assert_allclose(R, reference.neighbor_scatter(X, 10, similarity, density), atol=1e-10)


@pytest.mark.parametrize(("n_copies", "noise"), [(3, 1e-4), (3, 0.03), (100, 1e-4), (100, 0.2)])
def test_copies_do_not_take_all_the_weight_of_a_wide_table(x64, n_copies, noise):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 100))
    plain = np.trace(jaxssl.neighbor_scatter(X))
    X[-n_copies:] = X[:n_copies] + noise * random.normal(size=(n_copies, 100))
    R = jaxssl.neighbor_scatter(X)
    np.testing.assert_allclose(R, reference.neighbor_scatter(X), atol=1e-8)
    assert np.trace(R) > 0.6 * plain


def test_neighbor_scatter_of_coinciding_rows(x64):
    assert not jaxssl.neighbor_scatter(np.ones((60, 6))).any()
    with pytest.raises(ValueError, match="at least 2 rows"):
        jaxssl.neighbor_scatter(np.ones((1, 6)))


def test_sampled_neighbor_scatter_is_near_the_exact_one(x64):
    X = np.random.default_rng(0).normal(size=(5001, 2)) * [1, 2]
    sampled = jaxssl.neighbor_scatter(X)
    np.testing.assert_allclose(np.diag(sampled), np.diag(jaxssl.neighbor_scatter(X[:5000])), rtol=0.25)
    np.testing.assert_allclose(jaxssl.neighbor_scatter(X[::-1] + 3), sampled, atol=1e-10)


def test_pure_functions_in_float32_under_jit_vmap_and_grad():
    X, y, partial = table()
    X = X.astype("float32")
    triplets = jaxssl.label_triplets(
        jaxssl.class_labels(y, partial >= 0, n_classes=3, size=16), largest_class=5
    )
    R, lams = jaxssl.neighbor_scatter(X), np.array([0.003, 0.1], "float32")
    solutions = jax.jit(jax.vmap(lambda lam2: jaxssl.solve_rs3ml(X, triplets, R, 0.3, lam2)))(lams)
    assert solutions.M.dtype == "float32"
    for lam2, objective in zip(lams, solutions.objective, strict=True):
        assert float(objective) == pytest.approx(
            RS3ML(lam2=lam2, standardize=False).fit(X, partial).objective_, rel=0.01
        )
    # While every triplet is inside its margin, the loss is linear in M.
    M = 1e-3 * np.eye(6, dtype="float32")
    loss, gradient = jax.jit(jax.value_and_grad(jaxssl.triplet_loss, 1))(X, M, triplets)
    assert float(loss) == pytest.approx(1 + float((gradient * M).sum()), abs=1e-6)


@pytest.mark.slow
@pytest.mark.contract
def test_a_wide_table_gets_the_bounds_of_the_narrow_solver(x64, monkeypatch):
    random = np.random.default_rng(0)
    y = np.arange(24) % 3
    X = random.normal(size=(24, 130)) + 0.5 * random.normal(size=(3, 130))[y]
    X -= X.mean(0)
    triplets = jaxssl.label_triplets(jaxssl.class_labels(y, y >= 0, n_classes=3))
    i, j, k = reference.all_triplets(y).T

    def solve(lam1, lam2):
        problem = jaxssl.HingeProblem(X[triplets.rows], triplets, (lam1 + lam2) * np.eye(130), lam2)
        return jaxssl.solve_hinge.__wrapped__(problem)  # a cached program would not see the threshold change

    penalties = np.array([[1.0, 0.003], [0.0, 0.1]])  # an optimum of low rank, and a sparse one
    wide = jax.jit(lambda: jax.lax.map(lambda pair: solve(*pair), penalties))()
    monkeypatch.setattr(hinge, "_MOST_NARROW_COLUMNS", 130)
    narrow = jax.jit(lambda: jax.lax.map(lambda pair: solve(*pair), penalties))()
    assert wide.converged.all()
    assert narrow.converged.all()
    assert (wide.lower_bound <= narrow.objective).all()
    assert (narrow.lower_bound <= wide.objective).all()
    for (lam1, lam2), M, objective in zip(penalties, np.asarray(wide.M), wide.objective, strict=True):
        near, far = (((X[i] - X[other]) @ M * (X[i] - X[other])).sum(1) for other in (j, k))
        expected = np.maximum(1 + near - far, 0).mean() + lam1 * np.trace(M) + lam2 * np.abs(M).sum()
        assert float(objective) == pytest.approx(expected, rel=1e-10)
        assert np.linalg.eigvalsh(M)[0] > -1e-12 * M.max()
    assert (wide.M[1] == 0).mean() > 0.9


@pytest.mark.slow
def test_very_wide_rounds_stop_once_the_gap_cannot_close_in_time(x64, monkeypatch):
    monkeypatch.setattr(certified, "_MOST_PATIENT_COLUMNS", 128)
    y = np.arange(24) % 3
    X = np.random.default_rng(0).normal(size=(24, 130)) + np.eye(3, 130)[y]
    triplets = jaxssl.label_triplets(jaxssl.class_labels(y, y >= 0, n_classes=3))
    problem = jaxssl.HingeProblem((X - X.mean(0))[triplets.rows], triplets, 0.1 * np.eye(130), 0.1)
    usual, hopeless = map(jax.jit(lambda tol: jaxssl.solve_hinge.__wrapped__(problem, tol)), (0.01, 1e-14))
    assert usual.converged and not hopeless.converged
    assert hopeless.steps < 1500 and hopeless.objective < 1.01 * usual.objective


@pytest.mark.slow
@pytest.mark.contract
def test_mined_triplets_part_classes_with_mirrored_clusters():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 6))
    X[:, :2] = 2 * np.sign(X[:, :2]) + 0.6 * random.normal(size=(600, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    partial = np.where(np.arange(600) < 300, y, -1)
    model = RS3ML().fit(X, partial)
    weights = np.diag(model.get_mahalanobis_matrix()) * X.var(0)
    assert model.converged_
    assert weights[:2].min() > 3 * weights[2:].max()
    reordered = RS3ML().fit(X[::-1] * 3 + 7, partial[::-1])
    np.testing.assert_allclose(
        9 * reordered.get_mahalanobis_matrix(), model.get_mahalanobis_matrix(), atol=1e-6
    )


@pytest.mark.slow
def test_a_sweep_over_few_and_many_labels_equals_the_single_fits():
    X, y = jaxssl.datasets.load("balance")
    masks = np.array([first_labels(y, counts) >= 0 for counts in (20, [30, 80, 80])])
    swept = jaxssl.sweep(RS3ML(), X, y, jaxssl.Splits(masks))["unlabeled_error"]
    mined = RS3ML(triplets="mined")  # one split needs that, so all take it
    alone = [jaxssl.sweep(mined, X, y, jaxssl.Splits(mask))["unlabeled_error"].item() for mask in masks]
    assert swept.values.tolist() == alone


def test_a_projected_descent_that_comes_to_rest_early_has_not_converged():
    rows, _, partial = table()
    assert jaxssl.RS3ML(solver="projected", max_steps=1000).fit(rows, partial).converged_
    with pytest.warns(ConvergenceWarning):
        assert (
            not jaxssl.RS3ML(solver="projected", max_steps=1000, step_size=1e-5).fit(rows, partial).converged_
        )

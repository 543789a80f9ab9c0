"""What every `fit_*` function owes its users, and the derivatives of the pure functions."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist
from sklearn.base import is_regressor
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

import jaxssl
from jaxssl import Status
from jaxssl.estimators.settings import OWN_SETTINGS
from jaxssl.numerics import host
from tests import metric_reference, reference
from tests.test_contract import CORE, ESTIMATORS, PARTIAL, X, each, make, usual, y

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
KEY = jax.random.key(0)


def call(kind, X, labeled, **extra):
    """Call an estimator's function with its settings, as a user of JAX would."""
    estimator, names = make(kind), inspect.signature(kind.method).parameters
    padded = np.resize(y, len(labeled))
    if is_regressor(estimator):
        labels = jaxssl.real_labels(padded[:, None] * 1.0, labeled, size=16)
    else:
        labels = jaxssl.class_labels(padded, labeled, n_classes=3, size=16)
    given = estimator.get_params() | {"key": KEY, "X": X, "labels": labels} | extra
    return kind.method(**{name: value for name, value in given.items() if name in names})


def assert_like_estimator(kind, found, tolerance):
    expected = usual(kind)._outputs(X)
    if hasattr(kind, "transform"):  # rounding may turn an embedding
        found, expected = pdist(found), pdist(expected)
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


def test_every_method_has_a_function_with_its_estimators_defaults():
    functions = {getattr(jaxssl, name) for name in jaxssl.__all__ if name.startswith("fit_")}
    assert {kind.method for kind in ESTIMATORS} == functions - {jaxssl.fit_scaler, jaxssl.fit_kernel_map}
    for kind in [kind for kind in ESTIMATORS if not is_regressor(kind())]:
        defaults = {name: each.default for name, each in inspect.signature(kind.method).parameters.items()}
        settings = {name: value for name, value in kind().get_params().items() if name not in OWN_SETTINGS}
        assert settings.items() <= defaults.items(), kind


@each(ESTIMATORS, quick=CORE)
def test_a_function_equals_its_estimator_under_jit_and_vmap_in_both_precisions(kind):
    """The rows are padded with values that would show, and the second lane has more labels than fit."""
    padded = np.vstack([X, np.resize([1e9, np.nan, -3.0], (8, 4))])
    real = np.arange(56) < 48
    masks = np.array([np.pad(PARTIAL >= 0, (0, 8)), real])

    def fit_and_apply(padded, labeled):
        model = call(kind, padded, labeled, mask=real)
        return model(padded[:48]), model.status

    for x64, tolerance in (True, 1e-5), (False, 0.05):
        with jax.enable_x64(x64):
            outputs, status = jax.jit(jax.vmap(fit_and_apply, (None, 0)))(padded, masks)
        assert outputs.dtype == (np.float64 if x64 else np.float32)
        assert status[0] == Status.OK and (status[1] > Status.COLLAPSED or kind is jaxssl.USELM)
        assert_like_estimator(kind, np.asarray(outputs)[0], tolerance)


@each(ESTIMATORS, quick=CORE)
def test_a_function_lowers_for_cuda_with_no_step_on_the_host(kind, x64, monkeypatch):
    monkeypatch.setattr(host, "LEAST_SIZE", 1)  # on a CPU, every factorization would then go to SciPy
    traced = jax.jit(lambda X, labeled: call(kind, X, labeled)(X)).trace(X[:47], PARTIAL[:47] >= 0)
    calls = set(re.findall(r"custom_call @(\w+)", traced.lower(lowering_platforms=("cuda",)).as_text()))
    assert not [name for name in calls if re.search("lapack|jaxssl|callback", name)]


def test_a_key_is_a_random_state(x64):
    labels = jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3)
    expected = jaxssl.SSELMClassifier(n_hidden=20, random_state=3).fit(X, PARTIAL).decision_function(X)
    np.testing.assert_allclose(
        jaxssl.fit_sselm(jax.random.key(3), X, labels, n_hidden=20)(X), expected, atol=1e-9
    )


SMALL, CLASSES = reference.blobs(24, gap=2.0)
LABELED = np.arange(24) < 9


@pytest.mark.parametrize("n_hidden", [10, 40])
def test_sselm_derivatives_equal_finite_differences(x64, n_hidden):
    labels = jaxssl.class_labels(CLASSES, LABELED, n_classes=3)
    rows = np.vstack([SMALL[:-1], SMALL[12]]) * [1, 1, 1, 0]  # with a repeated row and a constant column
    direction = np.cos(3 * rows) * [1, 1, 1, 0]

    def loss(point):
        C, lam, weight_scale, shift = point
        moved = rows + shift * direction
        model = jaxssl.fit_sselm(
            KEY, moved, labels, C, lam, weight_scale, n_hidden=n_hidden, n_neighbors=4, leave_one_out=True
        )
        return (model(SMALL) ** 2).sum() + ((model.left_out - labels.targets) ** 2).sum()

    point = np.array([30.0, 0.5, 1.2, 0.0])
    values = jax.jit(jax.vmap(loss))(point + 1e-6 * np.vstack([np.eye(4), -np.eye(4)]))
    for derivative in jax.jit(lambda point: (jax.grad(loss)(point), jax.jacfwd(loss)(point)))(point):
        np.testing.assert_allclose(derivative, (values[:4] - values[4:]) / 2e-6, rtol=1e-4)


@pytest.mark.parametrize("path", [False, True])
def test_left_out_outputs_equal_refits_without_the_label_and_its_copies(x64, path):
    rows = np.vstack([SMALL[:-3], SMALL[[0, 0]], SMALL[1] + 1e-9])
    targets, labeled = rows[:, :1] ** 2 + 40 + (np.arange(24) == 22)[:, None], LABELED | (np.arange(24) > 20)

    def fit(labeled, **options):
        labels = jaxssl.real_labels(targets, labeled, size=16)
        return jaxssl.fit_sselm(KEY, rows, labels, 5.0, 0.1, n_hidden=10, fit_intercept=True, **options)

    refits = [
        np.asarray(fit(labeled & (abs(rows - rows[i]).max(1) > 1e-6)).fitted)[i]
        for i in np.flatnonzero(labeled)
    ]
    np.testing.assert_allclose(fit(labeled, path=path, leave_one_out=True).left_out[:12], refits, atol=1e-6)


def test_labels_that_do_not_fit_are_refused_or_fail_the_fit():
    for options, message in [
        ({"n_classes": 3, "size": 8}, "9 rows are labeled, but size=8"),
        ({"n_classes": 2}, "class 2, but with n_classes=2"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxssl.class_labels(CLASSES, LABELED, **options)
        labels = jax.jit(lambda y, labeled, options=options: jaxssl.class_labels(y, labeled, **options))(
            CLASSES, LABELED
        )
        assert jaxssl.solve_elm(SMALL, labels, 1.0).status == Status.NOT_FINITE
    with pytest.raises(ValueError, match="class -1"):
        jaxssl.class_labels(CLASSES - 1, LABELED, n_classes=3)
    with pytest.raises(ValueError, match="True or False for each"):
        jaxssl.class_labels(CLASSES, np.flatnonzero(LABELED), n_classes=3)
    with pytest.raises(ValueError, match="but size=3"):
        jaxssl.real_labels(SMALL, LABELED, size=3)
    labels = jaxssl.class_labels(CLASSES, LABELED, n_classes=3)
    with pytest.raises(ValueError, match="has 3 labels, but largest_class=2"):
        jaxssl.label_triplets(labels, largest_class=2)
    assert jax.jit(lambda labels: jaxssl.label_triplets(labels, largest_class=2).size)(labels) == 0


def test_input_that_does_not_belong_together_is_named():
    labels = jaxssl.class_labels(CLASSES, LABELED, n_classes=3)
    for given, message in [
        ({"X": SMALL[:8]}, "not among the real ones"),
        ({"mask": np.arange(24) > 0}, "not among the real ones"),
        ({"labels": CLASSES}, "must come from class_labels"),
        ({"labels": jaxssl.class_labels(CLASSES, CLASSES < 0, n_classes=3)}, "No row is labeled"),
        ({"graph": np.ones((24, 24))}, "24×24 SparseMatrix"),
        ({"X": scipy.sparse.csr_array(SMALL)}, "from_scipy"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            jaxssl.fit_laprls(**{"X": SMALL, "labels": labels} | given)
    with pytest.raises(TypeError, match="fit_sda needs X as a dense array"):
        jaxssl.fit_sda(jaxssl.SparseMatrix.from_scipy(scipy.sparse.csr_array(SMALL)), labels)
    with pytest.raises(ValueError, match="X has 1 columns, but the fit had 4"):
        jaxssl.scale(jaxssl.fit_scaler(SMALL), SMALL[:, :1])
    with pytest.raises(TypeError, match="in C only"):
        jax.jacfwd(lambda lam: jaxssl.fit_lapsvm(SMALL, labels, lam=lam).fitted)(1.0)


def test_in_float32_a_column_far_from_its_origin_is_not_taken_for_constant():
    factor = jaxssl.fit_scaler(SMALL * [1, 2e-4, 1e-9, 1] + [3e5, 48.85, 0.1, 0]).factor
    np.testing.assert_allclose(factor * SMALL.std(0), [1, 5e3, 0, 1], rtol=0.05)


def test_triplets_cost_what_the_labels_do():
    classes = np.arange(1800) % 10
    labels = jaxssl.class_labels(classes, np.arange(1800) < 50, n_classes=10)
    for triplets in jaxssl.label_triplets(labels), jax.jit(jaxssl.label_triplets)(labels):
        assert triplets.near.size * triplets.far.shape[1] < 2 * triplets.size == 2 * 50 * 4 * 45


def test_a_layer_carries_its_activation(x64):
    layer = jaxssl.random_layer(KEY, SMALL, n_hidden=10, activation="gaussian")
    expected = np.exp(-layer.bias * np.linalg.norm(SMALL[:, :, None] - np.asarray(layer.weights), axis=1))
    np.testing.assert_allclose(jax.jit(jaxssl.hidden_features)(layer, SMALL), expected)
    np.testing.assert_allclose(jaxssl.LazyFeatures(layer, SMALL)[np.arange(24)], expected)


def rs3ml_parts():
    rows, classes, partial = metric_reference.table()
    return (
        rows,
        jaxssl.label_triplets(jaxssl.class_labels(classes, partial >= 0, n_classes=3)),
        jaxssl.neighbor_scatter(rows),
        partial,
    )


def test_the_papers_solver_uses_its_optimizer_and_misspelled_choices_are_refused():
    parts = *rs3ml_parts()[:3], 0.3, 0.003
    given = jaxssl.solve_rs3ml(*parts, solver="paper", optimizer=optax.sgd(0.01), max_steps=5)
    by_step_size = [
        jaxssl.solve_rs3ml(*parts, step_size=size, solver="paper", max_steps=5).M for size in (0.01, 0.1)
    ]
    assert [np.allclose(given.M, M, atol=1e-5) for M in by_step_size] == [True, False]
    for choice in {"solver": "Paper"}, {"penalty": "L1"}:
        with pytest.raises(ValueError, match="must be one of"):
            jaxssl.solve_rs3ml(*parts, **choice)
    with pytest.raises(ValueError, match="standardize must be one of"):
        jaxssl.fit_scaler(SMALL, standardize="no")


def test_minimize_psd_reaches_the_optimum_of_rs3ml(x64):
    rows, triplets, R, partial = rs3ml_parts()
    objective, best = metric_reference.hinge_problem(
        rows, metric_reference.all_triplets(partial), 0.3 * np.asarray(R), 0.003
    )
    optimizer = optax.sgd(optax.cosine_decay_schedule(0.05, 500), momentum=0.7)
    found = jaxssl.minimize_psd(
        lambda M: jaxssl.rs3ml_objective(M, rows, triplets, R, 0.3, 0.003), jnp.eye(6), optimizer
    )
    assert found.objective == pytest.approx(objective(np.asarray(found.M))) == found.history[-1]
    assert found.objective < 1.01 * objective(best) and np.linalg.eigvalsh(found.M)[0] > -1e-12


def test_gradients_pass_through_minimize_psd(x64):
    """The minimum of ‖M − tA‖² is t times A's positive part, so its trace has a known slope."""
    A = np.array([[1.0, 2.0], [2.0, -1.0]])

    def trace(t):
        return jnp.trace(
            jaxssl.minimize_psd(
                lambda M: ((M - t * A) ** 2).sum(), jnp.eye(2), optax.sgd(0.2), max_steps=60
            ).M
        )

    assert jax.jit(jax.grad(trace))(2.0) == pytest.approx(5**0.5)


def test_minimize_psd_reports_divergence():
    assert (
        jaxssl.minimize_psd(lambda M: -(M**2).sum(), jnp.eye(2), optax.sgd(9.0), max_steps=60).status
        == Status.NOT_FINITE
    )


def test_the_projection_has_its_derivative_at_equal_eigenvalues(x64):
    change = np.random.default_rng(0).normal(size=(3, 3))
    slope = jax.jit(jax.grad(lambda A: (change * jaxssl.project_psd(A)).sum()))
    for A in np.eye(3), np.diag([2.0, 2.0, -1.0]), -np.eye(3):
        ends = [(change * jaxssl.project_psd(A + step * change.T)).sum() for step in (1e-6, -1e-6)]
        assert (slope(A) * change.T).sum() == pytest.approx(float(ends[0] - ends[1]) / 2e-6, abs=1e-6)


def test_the_certified_solver_refuses_to_be_differentiated():
    rows, triplets, R, _ = rs3ml_parts()
    for derivative in jax.jacfwd, jax.grad:
        with pytest.raises(TypeError, match="Use minimize_psd"):
            derivative(lambda lam1: jaxssl.solve_rs3ml(rows, triplets, R, lam1, 0.003).objective)(0.3)


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_the_defaults_work_in_float32(name):
    rows, classes = jaxssl.datasets.load(name)
    labeled = jaxssl.few_label_splits(classes, 5, 1).labeled[0]
    labels = jaxssl.class_labels(classes, labeled, n_classes=3)
    for seed in range(5):
        model = jaxssl.fit_sselm(jax.random.key(seed), rows, labels)
        assert model.status == Status.OK and model.fitted.dtype == np.float32
        assert (np.argmax(model.fitted, 1) == classes).mean() > 0.75
    assert jaxssl.fit_sselm(KEY, rows, labels, C=1e12, lam=1e9).status == Status.ILL_CONDITIONED


def test_shapes_that_do_not_fit_are_named():
    labels = jaxssl.class_labels(CLASSES, LABELED, n_classes=3)
    for given, message in [
        ({"mask": np.ones(23, bool)}, "mask must have one entry for each of the 24 rows"),
        ({"mask": np.ones(24)}, "mask must be True or False"),
        ({"lam": np.ones(2)}, "lam must be one number"),
        ({"labels": labels._replace(weights=np.ones(2))}, "labels.weights must"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            jaxssl.fit_laprls(**{"X": SMALL, "labels": labels} | given)
    with pytest.raises(ValueError, match="R must be 4×4"):
        jaxssl.solve_rs3ml(SMALL, jaxssl.label_triplets(labels), np.eye(3), 0.3, 0.003)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "wine" else pytest.mark.slow) for name in jaxssl.datasets.UCI],
)
def test_the_projected_solver_reaches_cvxpys_optimum_under_vmap(name):
    rows, classes = jaxssl.datasets.load(name)
    masks, n_classes = jaxssl.few_label_splits(classes, 5, 2).labeled, classes.max() + 1

    def fit(labeled):
        labels = jaxssl.class_labels(classes, labeled, n_classes=n_classes, size=5 * n_classes)
        return jaxssl.fit_rs3ml(rows, labels, solver="projected").solution

    Z = np.asarray(jaxssl.scale(jaxssl.fit_scaler(rows, standardize="auto"), rows), float)
    R, found = np.asarray(jaxssl.neighbor_scatter(Z), float), jax.jit(jax.vmap(fit))(masks)
    triplets = metric_reference.all_triplets(np.where(masks[1], classes, -1))
    objective, best = metric_reference.hinge_problem(Z, triplets, 0.3 * R, 0.003)
    assert (found.status == Status.OK).all() and objective(np.asarray(found.M[1], float)) < 1.005 * objective(
        best
    )


def test_distances_in_a_projected_metric_have_their_derivative(x64):
    labels = jaxssl.class_labels(CLASSES, LABELED, n_classes=3)

    @jax.jit
    def spread(lam1):
        return jaxssl.fit_rs3ml(SMALL, labels, lam1, solver="projected", max_steps=20)(SMALL).var(0).sum()

    assert float(jax.grad(spread)(0.3)) == pytest.approx(
        float(spread(0.3 + 1e-7) - spread(0.3 - 1e-7)) / 2e-7, rel=1e-4
    )


def test_copies_of_rows_do_not_change_the_neighbor_scatter(x64):
    np.testing.assert_allclose(
        jaxssl.neighbor_scatter(np.tile(SMALL, (12, 1))), jaxssl.neighbor_scatter(SMALL)
    )


def test_auto_keeps_the_scales_of_principal_components_and_tf_idf(x64):
    random = np.random.default_rng(0)
    table = random.normal(size=(400, 12)) * np.geomspace(1, 0.2, 12)

    def factor(X):
        return np.asarray(jaxssl.fit_scaler(X, standardize="auto").factor)

    components = PCA().fit_transform(table)[:100]
    assert np.ptp(factor(components)) < 1e-9
    for ordinary in random.permutation(table, axis=1), table + table[:, :1] * np.geomspace(1, 0.2, 12):
        np.testing.assert_allclose(factor(ordinary), 1 / ordinary.std(0))
    counts = random.poisson(np.geomspace(1, 0.05, 100), (400, 100))
    assert (factor(TfidfTransformer().fit_transform(counts).toarray()) == 1).all()


def test_the_gradient_of_laprls_in_x_holds_in_float32():
    rows, classes = jaxssl.datasets.load("iris")
    rows = rows + np.random.default_rng(0).normal(0, 0.02, rows.shape)  # so that no neighbors tie

    def gradient(x64):
        with jax.enable_x64(x64):
            labels = jaxssl.class_labels(classes, np.arange(150) % 10 == 0, n_classes=3)
            return np.asarray(
                jax.jit(jax.grad(lambda X: (jaxssl.fit_laprls(X, labels).fitted ** 2).sum()))(rows)
            )

    exact = gradient(True)
    assert np.linalg.norm(gradient(False) - exact) < 0.01 * np.linalg.norm(exact)

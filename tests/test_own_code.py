"""Users' own features, activations and methods; and what a model shows of itself."""

import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from jax.tree_util import Partial

import jaxssl
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs(30)
PARTIAL = reference.first_labels(y, [3, 3, 3])
KEY = jax.random.key(0)
WEIGHTS = np.random.default_rng(0).normal(size=(2, 4, 6))


def squash(z):
    return jnp.tanh(z)


def net(weights, Z):
    return jnp.tanh(Z @ weights)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass
class Module:
    """Like an equinox layer, it can't be hashed, has a function among its leaves, and takes one row."""

    weights: jax.Array
    activation: object = squash

    def tree_flatten(self):
        return (self.weights, self.activation), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)

    def __call__(self, row):
        return self.activation(self.weights.T @ row)


def test_a_fit_uses_the_weights_and_globals_of_its_own_time(compilations):
    weights, outside = WEIGHTS[0].copy(), {"slope": 1.0}

    def features(Z):
        return net(weights, Z)

    def activation(z):
        return jnp.tanh(outside["slope"] * z)

    def fit(**settings):
        return jaxssl.ELMClassifier(n_hidden=6, **settings).fit(X, PARTIAL)

    Z, first = (X - X.mean(0)) / X.std(0), fit(feature_map=features)
    weights[:] = WEIGHTS[1]
    compilations.clear()
    second = fit(feature_map=features)
    assert compilations == []
    for model, own in (first, WEIGHTS[0]), (second, WEIGHTS[1]):
        np.testing.assert_allclose(model.hidden_features(X), np.tanh(Z @ own), atol=1e-12)
    flat = fit(activation=activation)
    outside["slope"] = 0.5
    np.testing.assert_allclose(
        np.arctanh(fit(activation=activation).hidden_features(X)), np.arctanh(flat.hidden_features(X)) / 2
    )


@pytest.mark.parametrize("wrap", [lambda weights: Partial(net, weights), Module], ids=["Partial", "module"])
def test_a_model_carries_its_feature_maps_arrays_and_grad_reaches_them(x64, wrap):
    labels = jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3)

    @jax.jit
    def fit(weights):
        return jaxssl.fit_sselm(KEY, X, labels, 10.0, 1.0, feature_map=wrap(weights))

    def loss(weights):
        return (fit(weights)(X) ** 2).sum()

    with jax.check_tracer_leaks(wrap is not Module):  # JAX keeps the trace that failed on several rows
        slope = jax.jit(jax.grad(loss))(WEIGHTS[0])
    step = 1e-6 * WEIGHTS[1]
    assert float((slope * step).sum()) == pytest.approx(
        float(loss(WEIGHTS[0] + step) - loss(WEIGHTS[0] - step)) / 2, rel=1e-5
    )
    estimator = jaxssl.SSELMClassifier(C=10, lam=1, feature_map=wrap(WEIGHTS[0])).fit(X, PARTIAL)
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_allclose(copy.decision_function(X), fit(WEIGHTS[0])(X), atol=1e-9)


def test_a_sweep_takes_feature_maps_as_an_axis():
    maps, splits = [Partial(net, each) for each in WEIGHTS], jaxssl.Splits(PARTIAL >= 0)
    result = jaxssl.sweep(
        jaxssl.ELMClassifier(), X, y, splits, {"feature_map": maps}, return_predictions=True
    )
    for predicted, own in zip(result["prediction"].values[0], maps, strict=True):
        assert predicted.tolist() == jaxssl.ELMClassifier(feature_map=own).fit(X, PARTIAL).predict(X).tolist()


def fit_sharpened(
    key, X, labels, power=2.0, k=5, graph=None, *, n_hidden=10, path=False, leave_one_out=False
):
    W = graph or jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, k))
    W = W.with_values(W.values**power)
    options = {"n_hidden": n_hidden, "path": path, "leave_one_out": leave_one_out}
    return jaxssl.fit_sselm(key, X, labels, 10.0, 1.0, graph=W, **options)


class Sharpened(jaxssl.Classifier):
    method = fit_sharpened
    power: float


def test_an_own_method_lends_its_defaults_takes_a_graph_and_has_calibrated_probabilities():
    assert Sharpened().get_params() == {"power": 2.0, "k": 5, "n_hidden": 10, "random_state": 0}
    W = jaxssl.SparseMatrix.from_scipy(scipy.sparse.csr_array(reference.affinity(X, 4)))
    np.testing.assert_array_equal(W.to_scipy().toarray(), reference.affinity(X, 4))
    own = Sharpened(power=3).fit(X, PARTIAL, graph=W)
    built_in = jaxssl.SSELMClassifier(C=10, lam=1, n_hidden=10).fit(X, PARTIAL, graph=W.to_scipy() ** 3)
    np.testing.assert_allclose(own.predict_proba(X), built_in.predict_proba(X), atol=1e-7)
    result = jaxssl.sweep(
        Sharpened(), X, y, jaxssl.Splits(PARTIAL >= 0), {"power": [1, 3]}, scoring="log_loss"
    )
    assert result["ok"].all() and np.ptp(result["unlabeled_log_loss"].values) > 0


def test_without_held_out_labels_own_scores_are_logits():
    class Linear(jaxssl.Classifier):
        def method(X, labels):
            return Partial(lambda coef, X: X @ coef, X[labels.rows].T @ labels.weighted_targets)

    model = Linear().fit(X, PARTIAL)
    np.testing.assert_allclose(model.predict_proba(X), scipy.special.softmax(model.decision_function(X), 1))


def test_a_model_prints_its_shapes_and_names_its_status():
    model = jaxssl.fit_elm(KEY, X, jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3), n_hidden=6)
    assert len(repr(model)) < 200 and "coef=float32[6, 3]" in repr(model)
    assert repr(model.status) == str(model.status) == "Status.OK" and model.status == 0
    assert jax.jit(lambda model: model.status + 1)(model) == 1


def test_mistakes_in_an_own_method_are_named():
    def kind(method):
        return type("Mine", (jaxssl.Classifier,), {"method": method, "__module__": __name__})

    for method in lambda X, labels: X, lambda X, labels: lambda rows: rows:
        with pytest.raises(TypeError, match="Partial"):
            kind(method)().fit(X, PARTIAL)
    with pytest.raises(TypeError, match="parameter 'y', which nothing would fill"):
        kind(lambda X, y: None)

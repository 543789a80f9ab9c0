"""An SS-ELM sweep against a SciPy loop that caches its Gram matrices."""

import itertools
from collections.abc import Iterator

import numpy as np

from experiments.bench.harness import Comparison, Work, measure

N_HIDDEN = 2000
DECADES = np.logspace(-6, 6, 13)


def sselm_sweep() -> Iterator[Comparison]:
    import jax

    import jaxssl

    X, y = jaxssl.datasets.load("uspst")
    masks = jaxssl.few_label_splits(y, per_class=5, n_splits=10).labeled
    model = _estimator().set_params(lam=1).fit(X, np.where(masks[0], y, -1))
    ours = measure(through_sweep, X=X, y=y, masks=masks, repeats=5)
    layer = {name: getattr(model.model_.layer, name) for name in ("weights", "bias")}
    layer |= {name: getattr(model.model_.scaler, name) for name in ("center", "factor")}
    with jax.enable_x64():  # the loop is given our neighbors, since some rows' tenth ones tie
        neighbors = jaxssl.nearest_neighbors(jaxssl.scale(model.model_.scaler, X), 10).indices
    loop = measure(scipy_loop, X=X, y=y, masks=masks, neighbors=neighbors, **layer, repeats=0, peer=True)
    eigh = measure(eigendecomposition, H=model.hidden_features(X), repeats=5)
    equal = np.isclose(ours.value, loop.value, rtol=0, atol=1e-12)
    note = f"{equal.sum()} of {equal.size} errors equal; eigh takes {eigh.warm / ours.warm:.0%} of our time"
    yield Comparison(
        "SS-ELM sweep: USPST, 2,000 units, 13×13 grid, 10 splits", ours, "SciPy loop", loop, note
    )


def scored_sweeps() -> Iterator[Comparison]:
    import jaxssl

    X, y = jaxssl.datasets.load("uspst")
    data = {"X": X, "y": y, "masks": jaxssl.few_label_splits(y, per_class=5, n_splits=10).labeled}
    plain = measure(through_sweep, **data)
    for scoring in "balanced_accuracy f1_macro", "log_loss roc_auc":
        work = f"The same USPST sweep, with {' and '.join(scoring.split())}"
        yield Comparison(work, measure(through_sweep, **data, scoring=scoring), "errors alone", plain)


def sweep_on_a_metric() -> Iterator[Comparison]:
    ours, loop = measure(on_a_metric, looped=False), measure(on_a_metric, looped=True, repeats=1)
    equal = np.isclose(ours.value, loop.value, rtol=0, atol=1e-12)
    work = "SS-ELM on RS3ML: Wine, 2 metrics, 7×7 grid, 5 splits"
    yield Comparison(
        work, ours, "a loop over our single fits", loop, f"{equal.sum()} of {equal.size} errors equal"
    )


def on_a_metric(looped: bool) -> Work:
    import jaxssl

    X, y = jaxssl.datasets.load("wine")
    splits, model = jaxssl.few_label_splits(y, 5, 5), jaxssl.SSELMClassifier(metric=jaxssl.RS3ML())
    grid = {"metric__lam2": [0.003, 0.03], "lam": np.logspace(-3, 3, 7), "C": np.logspace(-2, 4, 7)}
    if not looped:
        return lambda: jaxssl.sweep(model, X, y, splits, grid)["unlabeled_error"].values.ravel()

    def error(labeled: np.ndarray, *values: float) -> float:
        model.set_params(**dict(zip(grid, values, strict=True))).fit(X, np.where(labeled, y, -1))
        return np.mean(model.transduction_ != y, where=~labeled)

    return lambda: list(itertools.starmap(error, itertools.product(splits.labeled, *grid.values())))


def _estimator() -> object:
    import jaxssl

    return jaxssl.SSELMClassifier(n_hidden=N_HIDDEN, standardize=False, weighting="binary", laplacian_power=2)


def through_sweep(X: np.ndarray, y: np.ndarray, masks: np.ndarray, scoring: str = "") -> Work:
    from jaxssl import Splits, sweep

    estimator, grid = _estimator(), {"lam": DECADES, "C": DECADES}
    options = {"scoring": scoring.split(), "progress": False}
    return lambda: sweep(estimator, X, y, Splits(masks), grid, **options)["unlabeled_error"].values


def scipy_loop(
    X: np.ndarray, y: np.ndarray, masks: np.ndarray, neighbors: np.ndarray, **layer: np.ndarray
) -> Work:
    from scipy.linalg import cho_factor, cho_solve
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import laplacian
    from scipy.special import expit

    def work() -> np.ndarray:
        H = expit((X - layer["center"]) * layer["factor"] @ layer["weights"] + layer["bias"])
        W = csr_array((np.ones(neighbors.size), neighbors.ravel(), 10 * np.arange(len(X) + 1)), (len(X),) * 2)
        LH = laplacian(W.maximum(W.T), normed=True).tocsr() @ H
        smoothness, errors = LH.T @ LH, np.zeros((len(masks), len(DECADES), len(DECADES)))
        for split, mask in enumerate(masks):
            weighted = H[mask].T / np.bincount(y[mask])[y[mask]]
            fit, cross = weighted @ H[mask], weighted @ np.eye(y.max() + 1)[y[mask]]
            for i, lam in enumerate(DECADES):
                prior = np.eye(N_HIDDEN) + lam * smoothness
                for j, C in enumerate(DECADES):
                    factor = cho_factor(prior + C * fit, overwrite_a=True, check_finite=False)
                    scores = H @ cho_solve(factor, C * cross, check_finite=False)
                    errors[split, i, j] = np.mean(scores.argmax(1) != y, where=~mask)
        return errors

    return work


def eigendecomposition(H: np.ndarray) -> Work:
    from scipy.linalg import eigh

    gram = H.T @ H
    return lambda: eigh(gram, driver="evd")[0][0]

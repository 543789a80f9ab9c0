"""Large tables: neighbors, plain ELM, SS-ELM with its graph, and a million rows."""

from collections.abc import Iterator

import numpy as np

from experiments.bench.harness import Comparison, Timing, Work, measure


def exact_neighbors() -> Iterator[Comparison]:
    X = np.random.default_rng(0).normal(size=(40_000, 50))
    ours = measure(our_neighbors, X=X)
    for name, case in ("scikit-learn", scikit_neighbors), ("faiss flat index", faiss_neighbors):
        yield _neighbors("40,000×50", ours, name, measure(case, X=X, repeats=1, peer=True))
    X = _fashion()[0]
    ours, peer = measure(our_neighbors, X=X, repeats=0), measure(scikit_neighbors, X=X, repeats=0, peer=True)
    yield _neighbors("Fashion-MNIST", ours, "scikit-learn", peer)


def plain_elm() -> Iterator[Comparison]:
    X, y = _fashion()
    ours, peer = measure(our_elm, X=X, y=y), measure(hpelm_elm, X=X, y=y, peer=True)
    yield Comparison("ELM: 60,000×784, 2,000 units, float64", ours, "hpelm", peer)


def fashion_labels() -> Iterator[Comparison]:
    import jaxssl

    X, y = _fashion()
    data = {"X": X, "y": y, "labeled": jaxssl.few_label_splits(y, per_class=10, n_splits=1).labeled[0]}
    peer = measure(wnll_labels, **data, repeats=0, peer=True)
    for name in ("SSELMClassifier", "AutoClassifier"):
        ours = measure(our_labels, name=name, **data, repeats=0)
        note = f"error {ours.value:.1%} against {peer.value:.1%}"
        yield Comparison(f"{name}: Fashion-MNIST, 100 labels", ours, "graphlearning WNLL", peer, note)


def million_rows() -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    y = random.integers(10, size=1_000_000)
    X = random.normal(size=(10, 32))[y] + random.normal(size=(len(y), 32))
    for n in (100_000, 1_000_000):
        data = {"X": X[:n], "y": y[:n], "labeled": np.arange(n) < 100}
        ours = measure(our_labels, name="SSELMClassifier", **data, repeats=0)
        yield Comparison(f"SSELMClassifier: {n:,}×32, 1,000 units", ours, note=f"error {ours.value:.1%}")


def _fashion() -> tuple[np.ndarray, np.ndarray]:
    import jaxssl

    return jaxssl.datasets.load("fashion-mnist")


def _neighbors(data: str, ours: Timing, name: str, peer: Timing) -> Comparison:
    note = f"mean distances differ by {abs(ours.value / peer.value - 1):.0e}"
    return Comparison(f"Exact 10 neighbors: {data}", ours, name, peer, note)


def our_neighbors(X: np.ndarray) -> Work:
    import jax

    from jaxssl import nearest_neighbors

    jax.config.update("jax_enable_x64", True)
    return lambda: np.asarray(nearest_neighbors(X, 10).distances).mean()


def scikit_neighbors(X: np.ndarray) -> Work:
    from sklearn.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0].mean()


def faiss_neighbors(X: np.ndarray) -> Work:
    import faiss

    def work() -> float:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return np.sqrt(index.search(X, 11)[0][:, 1:]).mean(dtype=float)

    return work


def our_elm(X: np.ndarray, y: np.ndarray) -> Work:
    from jaxssl import ELMClassifier

    return lambda: ELMClassifier(n_hidden=2000).fit(X[:60_000], y[:60_000]).coef_.size


def hpelm_elm(X: np.ndarray, y: np.ndarray) -> Work:
    import hpelm

    X, Y = (X[:60_000] - X.mean(0)) / X.std(0), np.eye(10)[y[:60_000]]

    def work() -> int:
        model = hpelm.ELM(784, 10, precision="double", norm=1.0)
        model.add_neurons(2000, "sigm")
        model.train(X, Y, "c")
        return model.nnet.B.size

    return work


def our_labels(name: str, X: np.ndarray, y: np.ndarray, labeled: np.ndarray) -> Work:
    import jaxssl

    estimator = getattr(jaxssl, name)()
    return lambda: np.mean(estimator.fit(X, np.where(labeled, y, -1)).transduction_ != y, where=~labeled)


def wnll_labels(X: np.ndarray, y: np.ndarray, labeled: np.ndarray) -> Work:
    import graphlearning

    def work() -> float:
        model = graphlearning.ssl.laplace(graphlearning.weightmatrix.knn(X, 10), reweighting="wnll")
        return np.mean(model.fit_predict(np.flatnonzero(labeled), y[labeled]) != y, where=~labeled)

    return work

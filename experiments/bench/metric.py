"""RS3ML against metric-learn's LMNN on small tables, and scikit-learn's NCA on large and wide ones."""

from collections.abc import Iterator

import numpy as np

from experiments.bench import peers
from experiments.bench.harness import Comparison, Timing, Work, measure

N_SPLITS, PEER_SPLITS = 30, 3
N_PAIRS = 150
N_DRAWS = 3
GRID = {"lam1": [0.03, 0.1, 0.3], "lam2": [0.003, 0.03]}
N_ROWS, N_LABELS, N_SCORED = 50_000, 2_000, 10_000
WIDE_SHAPES, WIDE_LABELS, WIDE_CLASSES = [(2_000, 384), (1_000, 1_000)], 100, 20


def rs3ml_sweep() -> Iterator[Comparison]:
    import jaxssl

    tables = {}
    for name in jaxssl.datasets.UCI:
        X, y = jaxssl.datasets.load(name)
        masks = jaxssl.few_label_splits(y, per_class=5, n_splits=N_SPLITS).labeled
        tables |= {f"{name}_X": (X - X.mean(0)) / X.std(0), f"{name}_y": y, f"{name}_masks": masks}
    sets = len(jaxssl.datasets.UCI)
    cells = sets * N_SPLITS * len(GRID["lam1"]) * len(GRID["lam2"])
    ours = measure(through_sweep, repeats=1, **tables)
    peer = measure(lmnn_loop, repeats=0, peer=True, **tables)
    note = f"mean over {cells} cells, of which {ours.value} converged, against {sets * PEER_SPLITS} fits"
    work = "One RS3ML fit in a sweep: five UCI sets, 30 splits, 6 settings"
    yield Comparison(
        work, ours.scaled(1 / cells), "metric-learn LMNN", peer.scaled(1 / (sets * PEER_SPLITS)), note
    )


def rs3ml_pairs() -> Iterator[Comparison]:
    """Wine gets as many columns of noise as it has columns. A method sees only random pairs of rows."""
    import jaxssl

    X, y = jaxssl.datasets.load("wine")
    random = np.random.default_rng(0)
    X = np.hstack([(X - X.mean(0)) / X.std(0), random.normal(size=X.shape)])
    pairs = np.array(
        [[random.choice(len(y), 2, replace=False) for _ in range(N_PAIRS)] for _ in range(N_DRAWS)]
    )
    data = {"X": X, "pairs": pairs, "similar": y[pairs[..., 0]] == y[pairs[..., 1]]}
    ours = measure(from_pairs, name="RS3ML", **data, repeats=1)
    plain = _neighbor_error([np.eye(X.shape[1])], X, y)
    for rival in ("ITML", "MMC"):
        peer = measure(from_pairs, name=rival, **data, repeats=0, peer=True)
        errors = [_neighbor_error(fit.value, X, y) for fit in (ours, peer)]
        note = f"1-NN error {errors[0]:.1%} against {errors[1]:.1%}; {plain:.1%} with no learning"
        work = f"RS3ML from {N_PAIRS} pairs: Wine with noise, {N_DRAWS} draws"
        yield Comparison(work, ours, f"metric-learn {rival}", peer, note)


def from_pairs(name: str, X: np.ndarray, pairs: np.ndarray, similar: np.ndarray) -> Work:
    draws = list(zip(pairs, similar, strict=True))
    if name != "RS3ML":
        rival = getattr(peers.metric_learn(), name)()
        return lambda: [rival.fit(X[ends], np.where(same, 1, -1)).components_ for ends, same in draws]
    from jaxssl import RS3ML

    return lambda: [RS3ML().fit(X, pairs=(ends[same], ends[~same])).components_ for ends, same in draws]


def _neighbor_error(all_components: list, X: np.ndarray, y: np.ndarray) -> float:
    """The mean share of rows whose nearest other row is of another class."""
    from sklearn.neighbors import NearestNeighbors

    searches = [NearestNeighbors(n_neighbors=1).fit(X @ np.transpose(each)) for each in all_components]
    return float(np.mean([y[search.kneighbors()[1][:, 0]] != y for search in searches]))


def rs3ml_large() -> Iterator[Comparison]:
    for name, (X, y) in large_tables():
        ours = measure(rs3ml_fit, X=X, y=y, repeats=1)
        peer = measure(nca_fit, X=X, y=y, repeats=0, peer=True)
        note = f"1-NN error {_error(ours, X, y):.1%} against {_error(peer, X, y):.1%}"
        yield Comparison(
            f"RS3ML: {name}, 50,000×100, 2,000 labels", ours, "NCA on the labeled rows", peer, note
        )


def rs3ml_wide() -> Iterator[Comparison]:
    for name, X, y in [*(("synthetic", *embeddings(n, d)) for n, d in WIDE_SHAPES), *embedded_texts()]:
        n, d = X.shape
        ours = measure(rs3ml_fit, X=X, y=y, n_labels=WIDE_LABELS)
        peer = measure(nca_fit, X=X, y=y, n_labels=WIDE_LABELS, peer=True)
        errors = [_error(fit, X, y, WIDE_LABELS, n - WIDE_LABELS) for fit in (ours, peer)]
        note = f"1-NN error {errors[0]:.1%} against {errors[1]:.1%}"
        work = f"RS3ML: {name} embeddings, {n:,}×{d:,}, {WIDE_LABELS} labels"
        yield Comparison(work, ours, "NCA on the labeled rows", peer, note)


def embedded_texts() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The data folder's sets of texts that have few enough classes, which take turns in the first rows."""
    from experiments import raw_tables
    from experiments.protocol import in_turn
    from jaxssl import TableEncoder, datasets

    for name in raw_tables.text_names():
        try:
            frame, y = raw_tables.load(name, most_rows=WIDE_SHAPES[0][0])
        except datasets.DatasetUnavailableError as error:
            print(f"Left out: {error}")
            continue
        if y.max() < WIDE_LABELS / 5:
            order = in_turn(np.random.default_rng(0), np.arange(len(y)), y)
            yield name, TableEncoder().fit_transform(frame)[order], y[order]


def embeddings(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of unit length whose spectrum decays, and whose topics are tighter than their classes."""
    random = np.random.default_rng(1)
    topics = np.arange(n) % WIDE_CLASSES + WIDE_CLASSES * random.integers(5, size=n)
    y = topics % WIDE_CLASSES
    X = (
        0.4 * random.normal(size=(WIDE_CLASSES, d))[y]
        + 0.6 * random.normal(size=(5 * WIDE_CLASSES, d))[topics]
    )
    X = (X + random.normal(size=(n, d))) / np.sqrt(10 + np.arange(d))
    X = X @ np.linalg.qr(random.normal(size=(d, d)))[0]
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def large_tables() -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    from sklearn.datasets import make_classification
    from sklearn.decomposition import PCA

    from jaxssl import datasets

    random = np.random.default_rng(1)
    y, X = random.integers(10, size=N_ROWS), random.normal(size=(N_ROWS, 100))
    X[:, :10] += random.normal(size=(10, 10))[y]
    yield "Gaussian classes", (X, y)
    shape = {
        "n_informative": 15,
        "n_redundant": 5,
        "n_classes": 4,
        "n_clusters_per_class": 3,
        "class_sep": 1.5,
    }
    yield "three clusters a class", make_classification(N_ROWS, 100, **shape, random_state=1)
    try:
        X, y = datasets.load("fashion-mnist")
    except datasets.DatasetUnavailableError as error:
        print(f"Left out: {error}")
    else:
        yield "Fashion-MNIST's principal axes", (PCA(100).fit_transform(X[-N_ROWS:] / 255), y[-N_ROWS:])


def through_sweep(**tables: np.ndarray) -> Work:
    from jaxssl import RS3ML, Splits, sweep

    return lambda: sum(
        int((sweep(RS3ML(), X, y, Splits(masks), GRID, progress=False)["status"] == 0).sum())
        for X, y, masks in _each(tables)
    )


def lmnn_loop(**tables: np.ndarray) -> Work:
    LMNN = peers.metric_learn().LMNN

    return lambda: [
        LMNN(n_neighbors=3).fit(X[mask], y[mask]).n_iter_
        for X, y, masks in _each(tables)
        for mask in masks[:PEER_SPLITS]
    ]


def rs3ml_fit(X: np.ndarray, y: np.ndarray, n_labels: int = N_LABELS) -> Work:
    from jaxssl import RS3ML

    partial = np.where(np.arange(len(y)) < n_labels, y, -1)
    return lambda: RS3ML().fit(X, partial).components_


def nca_fit(X: np.ndarray, y: np.ndarray, n_labels: int = N_LABELS) -> Work:
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return lambda: NeighborhoodComponentsAnalysis().fit(X[:n_labels], y[:n_labels]).components_


def _each(tables: dict[str, np.ndarray]) -> list[tuple[np.ndarray, ...]]:
    names = [key.removesuffix("_X") for key in tables if key.endswith("_X")]
    return [tuple(tables[f"{name}_{part}"] for part in ("X", "y", "masks")) for name in names]


def _error(
    fit: Timing, X: np.ndarray, y: np.ndarray, n_labels: int = N_LABELS, n_scored: int = N_SCORED
) -> float:
    from sklearn.neighbors import KNeighborsClassifier

    Z = X @ np.transpose(fit.value)
    return 1 - KNeighborsClassifier(1).fit(Z[:n_labels], y[:n_labels]).score(Z[-n_scored:], y[-n_scored:])

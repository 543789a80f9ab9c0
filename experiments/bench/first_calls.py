"""What users wait for: a table of another size, a round of new labels, a single fit, and the command."""

import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.bench.harness import Comparison, Timing, Work, measure, seconds, usual_environment
from experiments.bench.interfaces import COMMAND, METHODS, scipy_sselm_fit, table

N_SIZES = 150
FOREST = """
import sys, pandas
from sklearn.ensemble import RandomForestClassifier
frame = pandas.read_csv(sys.argv[1])
X, known = frame.drop(columns="kind"), frame["kind"].notna()
frame["predicted"] = RandomForestClassifier().fit(X[known], frame["kind"][known]).predict(X)
frame.to_csv("forest.csv", index=False)
"""


def first_fits() -> Iterator[Comparison]:
    """Cold has no cache, and warm a filled one. The sides take turns, so that both meet the same machine."""
    X, y = _rows(np.random.default_rng(0), 640, 10)
    data: dict[str, Any] = {"X": X, "y": np.where(np.arange(640) < 15, y, -1), "repeats": 0}
    for name, rounds in ("SSELMClassifier", 5), ("RS3ML", 5), ("AutoClassifier", 1):
        with tempfile.TemporaryDirectory() as folder:
            kernels = measure(count_kernels, name=name, folder=folder, **data).value
            measure(first_fit, name=name, cache=folder, **data)
            cached = measure(first_fit, name=name, cache=folder, **data)
        times = [
            (measure(bare_sselm, **data).cold, measure(first_fit, name=name, cache="", **data).cold)
            for _ in range(rounds)
        ]
        bare, first = np.median(times, 0)
        note = f"{first / bare:.2f} and {cached.cold / bare:.2f} times its time; {kernels} kernels"
        work = f"{name}: a first fit on 640×10, then with use_cache filled"
        ours = cached._replace(cold=first)
        yield Comparison(work, ours, "a bare jitted SS-ELM", Timing(bare, bare, np.nan, None), note)


def other_sizes() -> Iterator[Comparison]:
    for name in METHODS:
        first, again, nearby = measure(nearby_fits, name=name, repeats=0).value
        ours, repeated = Timing(first, nearby, np.nan, None), Timing(again, again, np.nan, None)
        note = f"{nearby / again:.2f} times a repeated fit"
        yield Comparison(
            f"{name}: 1,000 rows, then the median of 9 sizes within 15%",
            ours,
            "a repeated fit",
            repeated,
            note,
        )
    for names in "AutoClassifier", " ".join(METHODS):
        ours = measure(random_sizes, names=names, repeats=0)
        which = "every estimator in turn" if " " in names else names
        yield Comparison(f"{N_SIZES} fits of 100 to 3,000 rows: {which}", ours)


def warm_starts() -> Iterator[Comparison]:
    for name in ("AutoClassifier", "SSELMClassifier", "AutoRegressor"):
        ours, fresh = (measure(new_labels, name=name, warm_start=each, repeats=4) for each in (True, False))
        yield Comparison(
            f"{name}: three more labels on 2,000×20, with warm_start", ours, "a fresh fit", fresh
        )


def single_fits() -> Iterator[Comparison]:
    for n in (2000, 20_000):
        data = table(n)
        peer = measure(scipy_sselm_fit, **data, repeats=5, peer=True)
        for given in True, False:
            work = f"One SS-ELM fit: {n:,}×20, {'C and lam given' if given else 'at its defaults'}"
            yield Comparison(work, measure(sselm_fit, **data, given=given, repeats=5), "SciPy", peer)


def command() -> Iterator[Comparison]:
    """Cold is the first run ever. Warm is the median of later runs, each on a table of another size."""
    import pandas as pd

    ours, forest = [], []
    with tempfile.TemporaryDirectory() as folder:
        environment = usual_environment() | {"XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        for n, d, n_labels in (
            (500, 8, 15),
            (490, 8, 20),
            (430, 12, 30),
            (560, 5, 15),
            (350, 10, 45),
            (610, 7, 25),
        ):
            X, y = _rows(np.random.default_rng(n), n, d)
            kinds = np.where(np.arange(n) < n_labels, np.array(["a", "b", "c"])[y], "")
            pd.DataFrame(X.round(3)).add_prefix("x").assign(kind=kinds).to_csv(
                Path(folder, f"{n}.csv"), index=False
            )
            label = [COMMAND, "label", f"{n}.csv", "--target", "kind", "--output", f"{n}-labeled.csv"]
            for times, words in (ours, label), (forest, [sys.executable, "-c", FOREST, f"{n}.csv"]):
                start = time.perf_counter()
                subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
                times.append(time.perf_counter() - start)
    first, later, peer = ours[0], float(np.median(ours[1:])), float(np.median(forest))
    note = f"{first / peer:.2f} and {later / peer:.2f} times the script's time"
    timings = Timing(first, later, np.nan, None), Timing(peer, peer, np.nan, None)
    yield Comparison(
        "jaxssl label: 500 rows, then other sizes", timings[0], "pandas and a random forest", timings[1], note
    )


def bare_sselm(X: np.ndarray, y: np.ndarray) -> Work:
    """The least that an SS-ELM can compile: no checks, no padding, no choice of settings."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def fit(X: jax.Array, y: jax.Array) -> jax.Array:
        Z, (n, d), Y = (X - X.mean(0)) / X.std(0), X.shape, jax.nn.one_hot(y, 3)
        squared = (Z**2).sum(1)[:, None] + (Z**2).sum(1) - 2 * Z @ Z.T
        W = jnp.zeros((n, n)).at[jnp.arange(n)[:, None], jax.lax.top_k(-squared, 11)[1][:, 1:]].set(1)
        W = jnp.maximum(W, W.T)
        layer = jax.random.uniform(jax.random.key(0), (d + 1, 1000), minval=-1)
        H = jax.nn.sigmoid(Z @ layer[1:] + layer[0])
        system = jnp.eye(1000) + H.T @ (jnp.diag(W.sum(1) + 100 * Y.sum(1)) - W) @ H
        return H @ jnp.linalg.solve(system, 100 * H.T @ Y)

    return lambda: fit(X, y).block_until_ready().size


def first_fit(X: np.ndarray, y: np.ndarray, name: str, cache: str) -> Work:
    import jaxssl

    if cache:
        jaxssl.use_cache(cache)
    model = getattr(jaxssl, name)()
    return lambda: model.fit(X, y).n_features_in_


def count_kernels(X: np.ndarray, y: np.ndarray, name: str, folder: str) -> Work:
    """Count the fused loops in all that XLA compiles for a first fit."""
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={folder}"
    fit = first_fit(X, y, name, "")

    def work() -> int:
        fit()
        texts = map(Path.read_text, Path(folder).glob("*after_optimizations.txt"))
        return sum(len(re.findall(r" fusion\(", text)) for text in texts)

    return work


def nearby_fits(name: str) -> Work:
    random = np.random.default_rng(0)

    def work() -> list[float]:
        fit = _fit(name, random, 1000)
        first, again = seconds(fit), np.median([seconds(fit) for _ in range(5)])
        return [
            first,
            again,
            np.median([seconds(_fit(name, random, n)) for n in random.integers(850, 1151, 9)]),
        ]

    return work


def random_sizes(names: str) -> Work:
    random = np.random.default_rng(0)

    def work() -> None:
        for name, n in zip(names.split() * N_SIZES, random.integers(100, 3001, N_SIZES), strict=False):
            _fit(name, random, n)()

    return work


def new_labels(name: str, warm_start: bool) -> Work:
    import jaxssl

    X, y = _rows(np.random.default_rng(0), 2000, 20)
    model, counts = getattr(jaxssl, name)(warm_start=warm_start), iter(range(15, 99, 3))
    return lambda: model.fit(X, np.where(np.arange(2000) < next(counts), y, np.nan)).n_features_in_


def sselm_fit(X: np.ndarray, y: np.ndarray, masks: np.ndarray, given: bool) -> Work:
    from jaxssl import SSELMClassifier

    model = SSELMClassifier(C=5, lam=1) if given else SSELMClassifier()
    return lambda: model.fit(X, np.where(masks[0], y, -1)).n_features_in_


def _rows(random: np.random.Generator, n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n) % 3
    return random.normal(size=(n, d)) + random.normal(size=(3, d))[y], y


def _fit(name: str, random: np.random.Generator, n: int) -> Work:
    """A fit to a new table of n rows, with five new labels for each class."""
    import jaxssl

    warnings.simplefilter("ignore", jaxssl.UnreachedRowsWarning)
    X, y = _rows(random, n, 20)
    labeled = jaxssl.few_label_splits(y, 5, 1, seed=int(n)).labeled[0]
    model = getattr(jaxssl, name)()
    return lambda: model.fit(X, np.where(labeled, y, np.nan))

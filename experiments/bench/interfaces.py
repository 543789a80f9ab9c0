"""Every method through every interface, cold and warm, at three sizes. Writes results/timings/."""

import inspect
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from experiments.bench import peers
from experiments.bench.harness import Work, machine, measure, seconds as timed, usual_environment

SIZES = (200, 2000, 20_000)
METHODS = ["ELMClassifier", "ELMRegressor", "SSELMClassifier", "SSELMRegressor", "USELM", "LapRLS", "LapSVM"]
METHODS += ["TSVM", "LDS", "Poisson", "GCN", "GAT", "AutoClassifier", "AutoRegressor"]
METHODS += ["RS3ML", "LMNN", "SDA", "LRML", "S3ML", "KernelA", "KernelBeta"]
N_SPLITS = 4
COMMAND = Path(sys.executable).with_name("jaxssl")


def table(n: int) -> dict[str, np.ndarray]:
    """Three classes of two clusters each, in 20 columns; five labels per class."""
    from sklearn.datasets import make_classification

    from jaxssl import few_label_splits

    X, y = make_classification(n, 20, n_informative=8, n_classes=3, class_sep=2, random_state=n)
    return {"X": X, "y": y, "masks": few_label_splits(y, 5, N_SPLITS).labeled}


def interfaces(name: str) -> Work:
    """For each size: cold and warm seconds as an estimator, a function and a sweep, then for one row."""
    import jax

    import jaxssl
    from jaxssl.numerics import programs

    estimator, sweep = getattr(jaxssl, name)(), jaxssl.sweep
    function = type(estimator).method

    def as_function(X: np.ndarray, partial: np.ndarray) -> Work:
        @jax.enable_x64()
        def work() -> None:
            known = np.nan_to_num(partial), ~np.isnan(partial)
            labels = (
                jaxssl.real_labels(*known)
                if "Regressor" in name
                else jaxssl.class_labels(*known, n_classes=3)
            )
            given = estimator.get_params() | {"key": jax.random.key(0), "X": X, "labels": labels}
            taken = inspect.signature(function).parameters
            jax.block_until_ready(function(**{key: value for key, value in given.items() if key in taken}))

        return work

    def cold_and_warm(work: Work, repeats: int) -> list[float]:
        jax.clear_caches()
        programs.forget_all()
        seconds = [timed(work) for _ in range(1 + repeats)]
        return [seconds[0], min(seconds[1:])]

    def at_size(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> list[float]:
        partial, repeats = np.where(masks[0], y, np.nan), 3 if len(X) < 1000 else 1
        seconds = cold_and_warm(lambda: estimator.fit(X, partial), repeats)
        apply = getattr(estimator, "predict", None) or estimator.transform
        one_row = min(timed(lambda: apply(X[:1])) for _ in range(20))
        seconds += cold_and_warm(as_function(X, partial), repeats)
        seconds += cold_and_warm(
            lambda: sweep(estimator, X, y, jaxssl.Splits(masks), progress=False), repeats
        )
        return [*seconds, one_row]

    # S3ML holds n×n arrays by definition.
    return lambda: [at_size(**table(n)) if name != "S3ML" or n < 10_000 else [np.nan] * 7 for n in SIZES]


def hpelm_fit(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> Work:
    import hpelm

    def work() -> None:
        model = hpelm.ELM(X.shape[1], 3, norm=1.0)
        model.add_neurons(1000, "sigm")
        model.train(((X - X.mean(0)) / X.std(0))[masks[0]], np.eye(3)[y[masks[0]]], "c")

    return work


def scipy_sselm_fit(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> Work:
    from scipy.linalg import solve
    from scipy.sparse.csgraph import laplacian
    from scipy.special import expit
    from sklearn.neighbors import kneighbors_graph

    def work() -> None:
        Z, labeled, random = (X - X.mean(0)) / X.std(0), masks[0], np.random.default_rng(0)
        H, W = (
            expit(Z @ random.uniform(-1, 1, (20, 1000)) + random.uniform(-1, 1, 1000)),
            kneighbors_graph(Z, 10),
        )
        system = (
            np.eye(1000)
            + H[labeled].T @ H[labeled]
            + H.T @ (laplacian(W.maximum(W.T), normed=True).tocsr() @ H)
        )
        (H @ solve(system, H[labeled].T @ np.eye(3)[y[labeled]], assume_a="pos")).argmax(1)

    return work


def lmnn_fit(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> Work:
    LMNN = peers.metric_learn().LMNN

    def work() -> None:
        LMNN(n_neighbors=3).fit(((X - X.mean(0)) / X.std(0))[masks[0]], y[masks[0]])

    return work


PEERS = {
    "ELMClassifier": ("hpelm", hpelm_fit),
    "SSELMClassifier": ("SciPy", scipy_sselm_fit),
    "RS3ML": ("metric-learn LMNN", lmnn_fit),
    "LMNN": ("metric-learn LMNN", lmnn_fit),
}


def command_seconds(n: int) -> list[float]:
    """`label` with an empty compilation cache and then with a full one; `predict` likewise."""
    import pandas as pd

    X, y, masks = table(n).values()
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(kind=np.where(masks[0], y.astype(str), "")).to_csv(
            Path(folder, "in.csv"), index=False
        )
        environment = usual_environment() | {"XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        label = ["label", "in.csv", "--target", "kind", "--save", "model"]
        predict = ["predict", "model", "in.csv"]
        return [
            _process_seconds([COMMAND, *words, "--output", f"{i}.csv"], cwd=folder, env=environment)
            for i, words in enumerate([label, label, predict, predict])
        ]


def start_up_seconds() -> dict[str, float]:
    extra = "import jaxssl; [getattr(jaxssl, name) for name in ('fit_sselm', 'fit_rs3ml')]"
    script = (
        f"import jax, optax, time; start = time.perf_counter(); {extra}; print(time.perf_counter() - start)"
    )
    return {
        "Importing the pure functions, after jax and optax": min(
            float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3)
        ),
        "jaxssl --help": _process_seconds([COMMAND, "--help"]),
    }


def _process_seconds(command: list, **options: Any) -> float:
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, **options))


def _pair(cold: float, warm: float) -> str:
    return "" if np.isnan(cold) else f"{cold:.1f} / {warm:.2g}"


def main() -> None:
    import pandas as pd

    from experiments.report import Report

    report, rows = Report("timings"), []
    for name in sys.argv[1:] or METHODS:
        for n, seconds in zip(SIZES, measure(interfaces, name=name, repeats=0).value, strict=True):
            if np.isnan(seconds[0]):
                continue
            row = {
                "Method": name,
                "Rows": f"{n:,}",
                "Estimator": _pair(*seconds[0:2]),
                "Function": _pair(*seconds[2:4]),
            }
            row |= {
                f"Sweep, {N_SPLITS} splits": _pair(*seconds[4:6]),
                "One row, ms": f"{1e3 * seconds[6]:.1f}",
                "Peer, warm": "",
            }
            if name in PEERS:
                row["Peer, warm"] = (
                    f"{measure(PEERS[name][1], peer=True, **table(n)).warm:.2g} ({PEERS[name][0]})"
                )
            rows.append(row)
    report.table("methods", pd.DataFrame(rows).set_index("Method"), f"Seconds, cold / warm, on {machine()}")

    commands = {f"{n:,}": command_seconds(n) for n in SIZES}
    cells = {n: {"jaxssl label": _pair(*s[:2]), "jaxssl predict": _pair(*s[2:])} for n, s in commands.items()}
    report.table(
        "commands", pd.DataFrame(cells).T.rename_axis("Rows"), "Seconds for the whole process, first / later"
    )
    report.table(
        "start-up",
        pd.Series(start_up_seconds(), name="Seconds").map("{:.2f}".format).rename_axis("Work").to_frame(),
        "Start-up",
    )
    report.finish()


if __name__ == "__main__":
    main()

"""The RS3ML paper's experiment: five UCI sets, five labels a class, 30 draws, 1-NN on the other rows."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import jaxssl
from experiments.report import Report, mean_and_spread, paired_intervals, stack
from jaxssl import datasets, plots
from jaxssl.plots.style import MARKERS, styles

N_DRAWS, SPARSITY_DRAWS = 30, 10
GRIDS = {  # six settings for each method, its default among them
    "LMNN": (jaxssl.LMNN(), {"mu": [0.1, 0.5], "ridge": [0.03, 0.3, 3]}),
    "SDA": (jaxssl.SDA(), {"alpha": [0.1, 3, 30], "beta": [0.01, 0.1]}),
    "LRML": (jaxssl.LRML(), {"gamma_dissimilar": [0.02, 0.1], "ridge": [0.03, 0.1, 0.3]}),
    "S3ML": (jaxssl.S3ML(), {"beta": [3, 10, 100], "rho": [0.1, 1]}),
    "Kernel-A": (jaxssl.KernelA(), {"rho": [0.1, 1, 10], "kernel_width": [1, 3]}),
    "Kernel-β": (jaxssl.KernelBeta(), {"kernel_width": [0.5, 1, 3], "n_components": [4, 10]}),
    "RS3ML": (jaxssl.RS3ML(), {"lam1": [0.03, 0.3, 1], "lam2": [0.003, 0.03]}),
}
ABLATIONS = {
    "RS3ML": {},
    "no density": {"use_density": False},
    "no similarity": {"use_similarity": False},
    "no unlabeled term": {"lam1": 0},
    "no L1": {"lam2": 0},
    "trace for L1": {"penalty": "trace"},
    "Algorithm 1": {"solver": "paper", "max_steps": 300},
}
LAM2 = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]


def main() -> None:
    report = Report("rs3ml")
    data = {
        name: (
            StandardScaler().fit_transform(X),
            y,
            jaxssl.few_label_splits(y, per_class=5, n_splits=N_DRAWS),
        )
        for name, (X, y) in report.datasets(datasets.UCI)
    }
    comparison(report, data)
    ablation(report, data)
    sparsity(report, data)
    with_sselm(report, data)
    report.finish()


def swept(estimator: object, grid: dict, data: dict) -> xr.DataArray:
    """The errors by data set, split and setting; NaN where a fit failed."""
    results = {name: jaxssl.sweep(estimator, *task, grid, progress=False) for name, task in data.items()}
    return stack({name: result["unlabeled_error"] for name, result in results.items()}, "dataset")


def comparison(report: Report, data: dict) -> None:
    euclidean = swept(StandardScaler(), {}, data)
    tuned, oracle, chosen = {"Euclidean": euclidean}, {"Euclidean": euclidean}, {}
    for method, (estimator, grid) in GRIDS.items():
        cells = swept(estimator, grid, data)
        report.raw(type(estimator).__name__, cells)
        cells = cells.fillna(1).stack(setting=list(grid))  # a failed fit gets every row wrong
        means = cells.mean("split")
        best = (means.sum("dataset") - means).argmin("setting")  # judged on the other sets alone
        chosen[method] = [
            ", ".join(f"{value:g}" for value in cells["setting"].values[i]) for i in best.values
        ]
        chosen[method].insert(0, ", ".join(grid))
        cells = cells.drop_vars(["setting", *grid])
        tuned[method], oracle[method] = cells.isel(setting=best), cells.isel(setting=means.argmin("setting"))

    errors = with_mean(stack(tuned, "method"))
    report.raw("errors", errors)
    caption = (
        "1-NN error in % (standard deviation). Each set gets the setting that is best on the other four."
    )
    report.table("errors", mean_and_spread(errors), caption)
    caption = "Each method's error less RS3ML's, in points, with a paired 95% interval."
    report.table("paired", paired_intervals(errors, "RS3ML"), caption)
    caption = "Oracle: 1-NN error in % with the setting that is best on the scored rows themselves."
    report.table("oracle", mean_and_spread(with_mean(stack(oracle, "method"))), caption)
    settings = pd.DataFrame(chosen, ["settings", *data]).T.rename_axis("method")
    report.table("settings", settings, "The settings that the other four sets chose.")
    bars(report, "errors", errors)


def ablation(report: Report, data: dict) -> None:
    variants = {name: swept(jaxssl.RS3ML(**settings), {}, data) for name, settings in ABLATIONS.items()}
    errors = with_mean(stack(variants, "method"))
    report.raw("ablation", errors)
    report.table(
        "ablation", mean_and_spread(errors), "1-NN error in % of RS3ML at its defaults, and changed."
    )
    caption = "What each change adds to RS3ML's error, in points, with a paired 95% interval."
    report.table("ablation-paired", paired_intervals(errors, "RS3ML"), caption)
    bars(report, "ablation", errors)


def with_sselm(report: Report, data: dict) -> None:
    """The two methods together: SS-ELM's graph is built in RS3ML's metric."""
    methods = {
        "SS-ELM on RS3ML": jaxssl.SSELMClassifier(metric=jaxssl.RS3ML(), C=1e4, lam=100),
        "SS-ELM": jaxssl.SSELMClassifier(C=1e4, lam=100),
        "1-NN on RS3ML": jaxssl.RS3ML(),
    }
    with warnings.catch_warnings(action="ignore", category=jaxssl.UnreachedRowsWarning):
        errors = with_mean(stack({name: swept(model, {}, data) for name, model in methods.items()}, "method"))
    report.raw("sselm", errors)
    report.table("sselm", mean_and_spread(errors), "Error in % with C = 10⁴ and lam = 100.")
    caption = "Each error less that of SS-ELM on RS3ML, with a paired 95% interval."
    report.table("sselm-paired", paired_intervals(errors, "SS-ELM on RS3ML"), caption)


def sparsity(report: Report, data: dict) -> None:
    records = [
        {"dataset": name, "lam2": lam2, "split": split, **sparse_fit(X, y, labeled, lam2)}
        for name, (X, y, splits) in data.items()
        for lam2 in LAM2
        for split, labeled in enumerate(splits.labeled[:SPARSITY_DRAWS])
    ]
    results = (
        pd.DataFrame(records).set_index(["dataset", "lam2", "split"]).to_xarray().sel(dataset=list(data))
    )
    report.raw("sparsity", results)
    means = 100 * results.mean("split", skipna=False)
    text = xr.apply_ufunc(np.vectorize(_sparsity_cell), means["zeros"], means["error"]).to_pandas().T
    report.table("sparsity", text, f"Exact zeros in M / 1-NN error, both in %, over {SPARSITY_DRAWS} draws.")

    figure = plt.figure(figsize=(11, 5), layout="constrained")
    left, right = (panel.subplots() for panel in figure.subfigures(1, 2, width_ratios=(4, 6)))
    for name, (color, marker) in zip(data, styles(MARKERS), strict=False):
        curve = means.sel(dataset=name)
        left.plot(curve["zeros"], curve["error"], color=color, marker=marker, label=name)
    left.set(xlabel="exact zeros in M (%)", ylabel="1-NN error (%)", ylim=(0, None))
    left.set_title(f"lam2 from {LAM2[0]} to {LAM2[-1]}")
    left.legend(frameon=False, loc="center right")
    X, y, splits = data["wine"]
    model = jaxssl.RS3ML(lam2=0.03).fit(X, np.where(splits.labeled[0], y, -1))
    plots.learned_metric(model.get_mahalanobis_matrix(), datasets.feature_names("wine"), ax=right)
    right.set_title("Wine, first draw, lam2 = 0.03")
    report.figure("sparsity", figure)


def sparse_fit(X: np.ndarray, y: np.ndarray, labeled: np.ndarray, lam2: float) -> dict[str, float]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*collapsed")  # the table says so
        model = jaxssl.RS3ML(lam2=lam2).fit(X, np.where(labeled, y, -1))
    Z, M = model.transform(X), model.get_mahalanobis_matrix()
    accuracy = KNeighborsClassifier(1).fit(Z[labeled], y[labeled]).score(Z[~labeled], y[~labeled])
    return {"zeros": (M == 0).mean(), "error": 1 - accuracy if M.any() else np.nan}


def with_mean(errors: xr.DataArray) -> xr.DataArray:
    sets = {name: errors.sel(dataset=name, drop=True) for name in errors["dataset"].values}
    return stack(sets | {"mean": errors.mean("dataset", skipna=False)}, "dataset")


def bars(report: Report, name: str, errors: xr.DataArray) -> None:
    figure, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
    plots.method_comparison((100 * errors).rename("1-NN error (%)"), "dataset", ax=ax)
    report.figure(name, figure)


def _sparsity_cell(zeros: float, error: float) -> str:
    return "some collapse" if np.isnan(error) else f"{zeros:.0f} / {error:.1f}"


if __name__ == "__main__":
    main()

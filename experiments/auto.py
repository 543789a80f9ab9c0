"""`AutoClassifier` beside scikit-learn and graphlearning, and whether its report can be believed."""

import warnings
from collections.abc import Callable, Iterable, Iterator

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import jaxssl
from experiments import auto_peers
from experiments.bench.harness import measure
from experiments.report import Report
from jaxssl import datasets

BOOK = [name for name in datasets.BOOK if name != "text"]  # its 11,960 columns would take the rivals too long
NAMES = [*datasets.UCI, "digits", "g50c", "uspst", "coil20", "orl", *BOOK]
FURTHER = ["wine", "dermatology", "balance", "g50c", "digits"]
DRAWS, FURTHER_DRAWS = 10, 5
OURS = "AutoClassifier"


def for_rivals(name: str, X: np.ndarray) -> np.ndarray:
    """Rivals get tables standardized, which they need. `AutoClassifier` gets every set as published."""
    return scale(X) if name in datasets.UCI else X


def fit(X: np.ndarray, y: np.ndarray, labeled: np.ndarray) -> jaxssl.AutoClassifier:
    return jaxssl.AutoClassifier().fit(X, np.where(labeled, y, -1))


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in ten bins of confidence."""
    return np.abs(
        np.bincount(np.digitize(confidence, np.arange(1, 10) / 10), confidence - right)
    ).sum() / len(right)


def five_labels(name: str, X: np.ndarray, y: np.ndarray) -> Iterator[dict]:
    """One record for each draw. A fifth of the rows stay out of every fit, as new rows."""
    splits = jaxssl.few_label_splits(y, per_class=5, n_splits=DRAWS, test=0.2)
    new = splits.test[0]
    masks, truth = splits.labeled[:, ~new], y[~new]
    rivals = measure(
        auto_peers.errors, X=for_rivals(name, X)[~new], y=truth, masks=masks, repeats=0, peer=True
    ).value
    for draw, mask in enumerate(masks):
        model = fit(X[~new], truth, mask)
        right, report = (model.transduction_ == truth)[~mask], model.report_
        error, (low, high) = 1 - right.mean(), report.interval
        yield {
            "data set": name,
            "draw": draw,
            OURS: error,
            **{rival: errors[draw] for rival, errors in rivals.items()},
            "new rows": 1 - model.score(X[new], y[new]),
            "estimated": report.error,
            "interval holds": low <= error <= high,
            "interval width": high - low,
            "calibration error": calibration_error(model.label_distributions_[~mask].max(1), right),
            "says helped": report.unlabeled_helped == "yes",
            "says hurt": report.unlabeled_helped == "no",
        }


def other_labelings(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a description, the rows to use, their classes and the labeled masks."""
    for count in (1, 20, 100):
        large = np.bincount(y)[y] >= 1.5 * count
        if len(np.unique(y[large])) > 1:
            masks = jaxssl.few_label_splits(y[large], count, FURTHER_DRAWS).labeled
            yield f"{count} per class", large, y[large], masks

    # The second largest class is thinned to 5% and set against all others.
    rare = y == np.argsort(np.bincount(y))[-2]
    kept = ~rare | (np.cumsum(rare) <= (~rare).sum() // 19)
    classes, random = rare[kept].astype(int), np.random.default_rng(0)
    for counts in (5, 5), (57, 3):
        masks = np.zeros((FURTHER_DRAWS, len(classes)), bool)
        for mask in masks:
            for label, count in enumerate(counts):
                mask[random.choice(np.flatnonzero(classes == label), count, replace=False)] = True
        yield "95:5, labels {}+{}".format(*counts), kept, classes, masks


def beside_supervised(name: str, X: np.ndarray, y: np.ndarray) -> Iterator[dict]:
    rivals = {"logistic": LogisticRegression(), "1-NN": KNeighborsClassifier(1)}
    for labeling, rows, truth, masks in other_labelings(X, y):
        Z = for_rivals(name, X[rows])
        for draw, mask in enumerate(masks):
            found = {OURS: fit(X[rows], truth, mask).transduction_}
            found |= {rival: model.fit(Z[mask], truth[mask]).predict(Z) for rival, model in rivals.items()}
            errors = {method: np.mean(labels != truth, where=~mask) for method, labels in found.items()}
            yield {"labeling": labeling, "data set": name, "draw": draw, **errors}


def advice(name: str, X: np.ndarray, y: np.ndarray) -> Iterator[dict]:
    """From three labels for each class, add ten twice. Errors are on rows that neither way labeled."""
    random = np.random.default_rng(0)
    for draw, start in enumerate(jaxssl.few_label_splits(y, 3, FURTHER_DRAWS).labeled):
        advised, drawn, model = start.copy(), start.copy(), fit(X, y, start)
        record = {"data set": name, "draw": draw, "start": np.mean(model.transduction_ != y, where=~start)}
        for added in (10, 20):
            advised[model.report_.label_next[:10]] = True
            drawn[random.choice(np.flatnonzero(~drawn), 10, replace=False)] = True
            model = fit(X, y, advised)
            for way, fitted in ("random", fit(X, y, drawn)), ("advised", model):
                record[f"+{added} {way}"] = np.mean(fitted.transduction_ != y, where=~(advised | drawn))
        yield record


def first_labels(name: str, X: np.ndarray, y: np.ndarray) -> Iterator[dict]:
    """From no labels, 30 rows from `label_first` against 30 at random."""

    def error(rows: np.ndarray) -> float:
        labeled = np.isin(np.arange(len(y)), rows)
        return np.mean(fit(X, y, labeled).transduction_ != y, where=~labeled)

    advised, random = error(jaxssl.AutoClassifier().label_first(X, 30)), np.random.default_rng(0)
    for draw in range(FURTHER_DRAWS):
        drawn = error(random.choice(len(y), 30, replace=False))
        yield {"data set": name, "draw": draw, "30 random": drawn, "30 advised": advised}


def run(
    report: Report,
    experiment: Callable,
    names: Iterable[str],
    load: Callable = datasets.load,
    title: str = "",
) -> pd.DataFrame:
    records = []
    for name, (X, y) in report.datasets(names, load):
        records += experiment(name, X, y)
    frame = pd.DataFrame(records)
    if frame.empty:
        return frame
    frame = frame.set_index(list(frame.columns[: frame.columns.get_loc("draw") + 1]))
    report.raw(title or experiment.__name__, xr.Dataset.from_dataframe(frame.astype(float)))
    return 100 * frame.groupby(frame.index.names[:-1], sort=False).mean()


def with_best_rival(errors: pd.DataFrame) -> pd.DataFrame:
    """Our errors are the first column."""
    return errors.assign(**{"best rival (oracle)": errors.iloc[:, 1:].min(axis=1)})


def text(table: pd.DataFrame, *, mean: bool = True) -> pd.DataFrame:
    if mean:
        table = pd.concat([table, table.mean().to_frame("mean").T]).rename_axis(table.index.name)
    return table.map("{:.1f}".format, na_action="ignore").fillna("")


def main() -> None:
    warnings.simplefilter("ignore")  # rivals that don't converge, and rows that no label reaches
    report = Report("compare")

    table = run(report, five_labels, NAMES)
    errors = table.loc[:, OURS:"Poisson"]
    best = errors.drop(columns=OURS).min(axis=1)
    caption = f"Error (%) on the unlabeled rows, with five labels for each class; mean of {DRAWS} draws."
    report.table("errors", text(with_best_rival(errors)), caption)
    honesty = errors[[OURS]].set_axis(["error"], axis=1).join(table.loc[:, "new rows":])
    report.table("honesty", text(honesty), "The same fits: new rows, and the report against the truth (%).")
    figure, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
    (errors[OURS] - best).sort_values(ascending=False).plot.barh(ax=ax)
    ax.set(xlabel="error less the best rival's on that set (points; below zero is better)")
    report.figure("errors", figure)

    table = run(report, beside_supervised, FURTHER).groupby("labeling", sort=False).mean()
    report.table("labelings", text(table, mean=False), "Error (%) with other labelings; mean over data sets.")
    report.table("advice", text(run(report, advice, FURTHER)), "Error (%) after labeling more rows.")
    report.finish()


if __name__ == "__main__":
    main()

"""`AutoClassifier` and `AutoRegressor` on raw tables, text and quantities, beside other libraries."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import jaxssl
from experiments import auto_peers, raw_tables
from experiments.auto import OURS, first_labels, fit, run, text, with_best_rival
from experiments.bench.harness import measure
from experiments.report import Report

DRAWS, RANDOM_LABELS = 3, 30


def classes(name: str, frame: pd.DataFrame, y: np.ndarray) -> Iterator[dict]:
    """Half of the draws have five labels for each class, or two if there are over 50; half are at random."""
    per_class = 5 if y.max() < 50 else 2
    n_labeled = max(RANDOM_LABELS, per_class * (y.max() + 1))
    draws = [
        jaxssl.few_label_splits(y, min(per_class, np.bincount(y).min()), DRAWS),
        jaxssl.few_label_splits(y, None, DRAWS, n_labeled=n_labeled),
    ]
    masks = np.concatenate([splits.labeled for splits in draws])
    if list(frame) == ["text"]:  # the rivals get the same sentence vectors, at the scale that they expect
        X = jaxssl.TableEncoder().fit_transform(frame)
        X /= X.std()
    else:
        X = raw_tables.as_matrix(frame)
    rivals = measure(auto_peers.errors, X=X, y=y, masks=masks, repeats=0, peer=True).value
    for draw, mask in enumerate(masks):
        model = fit(frame, y, mask)
        error, (low, high) = np.mean(model.transduction_ != y, where=~mask), model.report_.interval
        errors = {OURS: error} | {rival: errors[draw] for rival, errors in rivals.items()}
        honesty = {"estimated": model.report_.error, "interval holds": low <= error <= high}
        yield {"data set": name, "draw": draw, **errors, **honesty}


def quantities(name: str, frame: pd.DataFrame, y: np.ndarray) -> Iterator[dict]:
    masks = jaxssl.few_label_splits(y, None, 2 * DRAWS, n_labeled=RANDOM_LABELS).labeled
    X = raw_tables.as_matrix(frame)
    rivals = measure(auto_peers.regression_errors, X=X, y=y, masks=masks, repeats=0, peer=True).value
    for draw, mask in enumerate(masks):
        model = jaxssl.AutoRegressor().fit(frame, np.where(mask, y, np.nan))
        low, high = model.predict_interval(frame)
        errors = {"AutoRegressor": auto_peers.relative_error(model.transduction_, y, mask)}
        errors |= {rival: errors[draw] for rival, errors in rivals.items()}
        covered = np.mean((low <= y) & (y <= high), where=~mask)
        yield {
            "data set": name,
            "draw": draw,
            **errors,
            "estimated": model.report_.error / y.std(),
            "interval holds": covered,
        }


def main() -> None:
    warnings.simplefilter("ignore")  # rows that no label reaches
    report, texts = Report("compare-tables"), raw_tables.text_names()
    for kind, experiment, names, caption in [
        ("tables", classes, raw_tables.TABLES, "Error (%) on raw tables."),
        ("texts", classes, texts, "Error (%) on texts."),
        ("quantities", quantities, raw_tables.QUANTITIES, "RMSE, in % of the target's standard deviation."),
        (
            "first-tables",
            first_labels,
            raw_tables.TABLES,
            "Error (%) on raw tables, from the first 30 labels.",
        ),
        ("first-texts", first_labels, texts, "Error (%) on texts, from the first 30 labels."),
    ]:
        table = run(report, experiment, names, raw_tables.load, kind)
        if "estimated" in table:
            table = with_best_rival(table.iloc[:, :-2]).join(table.iloc[:, -2:])
        if len(table):
            report.table(kind, text(table), caption)
    report.finish()


if __name__ == "__main__":
    main()

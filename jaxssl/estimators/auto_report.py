"""What `AutoClassifier` can say of its own result."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import numpy as np
import scipy.special

from jaxssl.methods.auto.model import Summary

Verdict = Literal["yes", "no", "can't tell"]

SHOWN = 10
_CONFIDENCE_WORTH = 50  # the mean confidence counts as much as this many held-out labels
_LUCK = 2  # in labels: with this many, half of the allowance for a lucky draw is made
_SUSPECT_ODDS = 10
_UNFAMILIAR = 2.5  # standard deviations


class Report(NamedTuple):
    """Errors are fractions of the unlabeled rows, and rows are positions in X."""

    error: float
    interval: tuple[float, float]
    """A 90% interval for the error."""
    supervised_error: float
    """The same estimate for the members that learn from labeled rows alone."""
    unlabeled_helped: Verdict
    unreached: np.ndarray
    """Rows that no path of neighbors joins to a label."""
    suspect: np.ndarray
    """Labeled rows that a fit without their label firmly puts in another class, the firmest first."""
    label_next: np.ndarray
    """Unlabeled rows whose labels should help most, the best first."""
    unfamiliar: np.ndarray | None = None
    """Unlabeled rows that are unlike every class, the strangest first. Their class may have no label."""
    balanced: bool = False
    """If so, each error is the mean of the classes' errors, so that a rare class counts like a common one."""

    def describe(self, row_names: Sequence | None = None) -> str:
        """Return the report as text, calling the row at position i `row_names[i]`."""
        low, high = self.interval
        return (
            f"Estimated error{' of the average class' * self.balanced}: {self.error:.1%} "
            f"(90% interval {low:.1%} to {high:.1%})\n"
            f"Did the unlabeled rows help: {self.unlabeled_helped} "
            f"(without them, about {self.supervised_error:.1%})\n"
            f"Rows that no label reaches: {listed(self.unreached, row_names)}\n"
            f"Rows whose label looks wrong: {listed(self.suspect, row_names)}\n"
            f"Rows unlike every class: {listed(self.unfamiliar, row_names)}\n"
            f"Rows to label next: {listed(self.label_next[:SHOWN], row_names)}"
        )

    def __repr__(self) -> str:
        return self.describe()


def listed(rows: np.ndarray | None, row_names: Sequence | None) -> str:
    if rows is None:
        return "not checked"
    names = [str(row if row_names is None else row_names[row]) for row in rows[:SHOWN]]
    more = f" and {len(rows) - SHOWN:,} more" if len(rows) > SHOWN else ""
    return ", ".join(names) + more if names else "none"


def make_report(
    summary: Summary, n_classes: int, n_unlabeled: int, reached: np.ndarray, *, balanced: bool
) -> Report:
    summary = jax.tree.map(np.asarray, summary)
    folds, held_out = summary.folds, summary.held_out[:, summary.folds.tested]
    rows, targets, worth = (a[folds.tested] for a in (folds.rows, folds.targets, folds.worth[-1]))
    # Each class's mistakes count by its share of the table, which may be far from its share of the labels.
    weights = worth * (targets @ (summary.shares / np.maximum(worth @ targets, 1)))
    trials = weights.sum() ** 2 / (weights**2 / worth).sum() if len(rows) else 0.0
    # A fold lacks some labels of the class that it tests, and errs more for it, the more rivals there are.
    counts = folds.worth @ folds.targets
    kept = (counts / np.maximum(counts[-1], 1))[folds.fold[folds.tested], targets.argmax(1)]
    discount = kept ** (0.7 * (1 - 1 / np.log2(n_classes)))

    def estimate(held_out: np.ndarray, chances: np.ndarray) -> float:
        """Few labels give a noisy count of mistakes, so it is blended with one less the mean confidence."""
        untested = max(1 - weights.sum(), 0) / 2  # a class with a single label is often missed
        wrong = held_out.argmax(1) != targets.argmax(1)
        guessing = min(weights @ wrong / (1 - 1 / n_classes), 1) ** 4  # then more labels would not help
        mistaken = (weights * (discount + guessing * (1 - discount))) @ wrong + untested
        if not folds.unlabeled.any():
            return float(mistaken)
        doubt = 1 - chances.max(1)
        blended = (_CONFIDENCE_WORTH * doubt + trials * mistaken) / (_CONFIDENCE_WORTH + trials)
        # Held-out labels say nothing of rows that are answered by their labeled copies, or lack edges.
        errors = np.where(summary.has_copy | summary.apart, doubt, blended)[folds.unlabeled]
        named = chances[folds.unlabeled].argmax(1)
        mean = np.average(errors, weights=1 / np.bincount(named)[named] if balanced else None)
        # A few labels often part cleanly by luck, along columns that say little of the other rows.
        return float(mean + _LUCK / (_LUCK + folds.worth[-1].sum()) * mean * max(1 - 2 * mean, 0))

    error, supervised_error = map(estimate, held_out, summary.on_sample, strict=True)
    # What is known of the rows that have labeled copies rests on all labels, not only on the distinct ones.
    copied = summary.has_copy[folds.unlabeled].mean() if folds.unlabeled.any() else 0.0
    n_labels = folds.labels.worth @ folds.labels.counts.sum(1)
    certainty = trials * n_labels / (copied * trials + (1 - copied) * n_labels) if trials else 0.0
    strangest = np.argsort(-summary.unfamiliarity)
    return Report(
        error,
        _interval(error, certainty, n_unlabeled),
        supervised_error,
        _compare(held_out, targets) if n_unlabeled else "can't tell",
        np.flatnonzero(~reached),
        _suspects(rows, held_out[0], targets, summary.shares),
        summary.advice[summary.advice >= 0],
        summary.sample[strangest][summary.unfamiliarity[strangest] > _UNFAMILIAR],
        balanced,
    )


def _interval(error: float, trials: float, n_unlabeled: int) -> tuple[float, float]:
    """Jeffreys's interval, widened because the unlabeled rows are themselves a finite sample."""
    # Folds share most of their labels, so their mistakes count for less than independent trials.
    trials = 1 / (1 / (0.7 * trials + 6) + (1 / n_unlabeled if n_unlabeled else 0))
    # A few labels can't prove that a table is easy, so small estimates run high, and the low end goes lower.
    mistakes = np.maximum(trials * error + np.array([-0.3, 0.5]), 1e-3)
    low, high = scipy.special.betaincinv(mistakes, trials * (1 - error) + 0.5, [0.05, 0.95])
    return (0.0 if low * n_unlabeled < 1 and n_unlabeled else min(float(low), error)), max(float(high), error)


def _compare(held_out: np.ndarray, targets: np.ndarray) -> Verdict:
    """A paired t-test, at 5% on each side, of the two models' Brier scores on held-out labels."""
    ours, supervised = ((held_out - targets) ** 2).sum(2)
    gains = supervised - ours
    if len(gains) < 2:
        return "can't tell"
    # Gains too small to change any label are no evidence, however steady.
    margin = 0.01 + scipy.special.stdtrit(len(gains) - 1, 0.95) * gains.std(ddof=1) / len(gains) ** 0.5
    return "yes" if gains.mean() > margin else "no" if gains.mean() < -margin else "can't tell"


def _suspects(rows: np.ndarray, held_out: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The odds against a label are taken net of any lead that the other class has by being more common."""
    given, best, entries = targets.argmax(1), held_out.argmax(1), np.arange(len(rows))
    odds = held_out[entries, best] / held_out[entries, given] * np.minimum(shares[given] / shares[best], 1)
    order = np.argsort(-odds)
    return rows[order][((odds > _SUSPECT_ODDS) & (held_out[entries, best] > 0.5))[order]]

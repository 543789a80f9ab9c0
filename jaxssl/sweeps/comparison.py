"""From several sweeps to a paper's table: means, spreads and paired tests, as text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr

from jaxssl.sweeps.markup import as_latex, as_markdown
from jaxssl.sweeps.scores import higher_is_better
from jaxssl.sweeps.selection import select_best
from jaxssl.sweeps.splits import COUNTS

_FORMATS = ("dataframe", "markdown", "latex", "numbers")
_PARTS = ("unlabeled", "validation", "test", "loo")
_COUNT_HEADINGS = {"per_class": "{} per class", "n_labeled": "{} labeled"}


def collect_errors(results: Mapping[Any, Any], error: str | None = None) -> xr.DataArray:
    """Stack several sweeps' errors, for `plots.learning_curve`, `plots.method_comparison` or your own use.

    A sweep that still has settings as dimensions is reduced by `select_best`, and seeds are averaged. The
    sweeps of one data set must have been made on the same splits.

    Args:
        results: What `sweep` or `select_best` returned, in a dict by method, or by data set and then method.
        error: The variable to take, such as "test_error", or a score, such as "f1_macro". A score, and by
            default the error, is taken on the test rows of a data set that has any, and otherwise on the
            unlabeled rows. Settings are chosen by the same score.

    Returns:
        The errors over "dataset" (if given), "method", "per_class" or "n_labeled" (if swept) and "split". An
        error is NaN if any of its seeds failed. It is also NaN where a data set lacks a method, a count or a
        split that another has; only there is the coordinate `swept` False.

    >>> from jaxssl import collect_errors
    >>> result = xr.Dataset({"test_error": ("split", [0.3, 0.2, 0.4])})
    >>> dict(collect_errors({"wine": {"ELM": result, "SS-ELM": result / 2}}).sizes)
    {'dataset': 1, 'method': 2, 'split': 3}
    """
    by_dataset = _by_dataset(results)
    errors = {name: _method_errors(sweeps, error, name) for name, sweeps in by_dataset.items()}
    arrays = [array for methods in errors.values() for array in methods.values()]
    if len(dimensions := {array.dims for array in arrays}) > 1:
        raise ValueError(
            f"The sweeps differ in their dimensions: {' and '.join(sorted(map(str, dimensions)))}. "
            "Draw all splits with a list of counts, even a list of one, or none."
        )

    def stacked(read: Callable) -> xr.DataArray:
        parts = {
            name: stack({m: read(a) for m, a in each.items()}, "method") for name, each in errors.items()
        }
        methods = list(dict.fromkeys(method for each in errors.values() for method in each))
        return parts[None] if None in parts else stack(parts, "dataset").sel({"method": methods})

    names = {array.name for array in arrays}
    collected = stacked(lambda array: array).assign_coords(swept=stacked(xr.ones_like).notnull())
    name = str(names.pop()) if len(names) == 1 else str(arrays[0].name).partition("_")[2]
    tasks = {result.attrs.get("task") for sweeps in by_dataset.values() for result in sweeps.values()}
    # A CSV file does not keep the task.
    is_share = (
        "regression" not in tasks and "loss" not in name and not ((collected > 1) | (collected < 0)).any()
    )
    collected.attrs = {
        "better": "higher" if higher_is_better(arrays[0]) else "lower",
        "is_share": int(is_share),
    }
    return collected.rename(name)


def comparison_table(
    results: Mapping[Any, Any],
    baseline: str | None = None,
    *,
    format: str = "dataframe",
    error: str | None = None,
    alpha: float = 0.05,
    percent: bool | None = None,
    digits: int | None = None,
    label: str | None = None,
) -> pd.DataFrame | str:
    """Tabulate several sweeps as mean ± standard deviation over the splits, tested against a baseline.

    The errors are those of `collect_errors`. Each is compared with the baseline's on the same splits by a
    two-sided paired t test, and Holm's method (1979) corrects for the number of tests in the whole table.
    ↓ marks a significantly lower error, and ↑ a higher one. A method that failed on any split reads "failed"
    and is not tested, since a mean over its other splits would flatter it. In LaTeX, the best mean of
    each column is bold, and a last column gives each method's mean rank.

    Args:
        results: What `sweep` or `select_best` returned, in a dict by method, or by data set and then method.
        baseline: The method that the others are tested against. With None there are no tests.
        format: "dataframe" for a DataFrame of text; "markdown" or "latex" (with booktabs) for a string with a
            caption; or "numbers" for a DataFrame with a row for each cell, and the columns mean, sd,
            n_splits, n_failed and, given a baseline, difference, p and p_holm.
        error: The variable to take, such as "test_error", or a score, such as "f1_macro". A score, and by
            default the error, is taken on the test rows of a data set that has any, and otherwise on the
            unlabeled rows. Settings are chosen by the same score.
        alpha: The accepted chance that the table holds any false mark.
        percent: Whether to multiply by 100. By default that is done unless the values are not shares.
        digits: The number of decimals in text. By default it is 1 for percentages, and otherwise 3.
        label: The label of a LaTeX table. By default it is made from the variable, as in "tab:test-error".

    >>> from jaxssl import comparison_table
    >>> result = xr.Dataset({"test_error": ("split", [0.3, 0.2, 0.4])})
    >>> comparison_table({"ELM": result, "SS-ELM": result / 2}, baseline="ELM")["test error"].tolist()
    ['30.0 ± 10.0', '15.0 ± 5.0 ↓']
    """
    if format not in _FORMATS:
        raise ValueError(f"format must be one of {_FORMATS}; got {format!r}.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    if digits is not None and not (isinstance(digits, int | np.integer) and digits >= 0):
        raise ValueError(f"digits must be a whole number, 0 or more; got {digits!r}.")
    if label is not None and not re.fullmatch(r"[\w:./ -]+", label):
        raise ValueError(f"label may hold only letters, digits, spaces and the signs :./-_ ; got {label!r}.")
    errors, by_dataset = collect_errors(results, error), _by_dataset(results)
    for name, sweeps in by_dataset.items():
        if baseline is not None and baseline not in sweeps:
            raise ValueError(
                f"The baseline {baseline!r} is not among the methods{_on(name)}: {list(sweeps)}."
            )
    if percent is None:
        percent = bool(errors.attrs["is_share"])
    numbers = _statistics(errors * (100 if percent else 1), baseline)
    if format == "numbers":
        return numbers.to_dataframe(errors.dims[:-1])

    quantity = str(errors.name).replace("_", " ")
    if digits is None:
        digits = 1 if percent else 3
    table = _laid_out(_text(numbers, alpha, digits), quantity)
    if format == "dataframe":
        return table
    caption = f"{quantity.capitalize()}{' (%)' * percent}: mean ± standard deviation over the splits."
    if baseline is not None:
        caption += (
            f" ↓ and ↑ mark values below and above those of {baseline} (paired t tests at the level "
            f"{alpha:g}, with Holm's correction for {int(numbers['p'].count())} in all)."
        )
    table = table.rename(columns=_COUNT_HEADINGS.get(str(table.columns.name), "{}").format)
    if format == "markdown":
        return as_markdown(table, caption)
    # Means that print alike tie.
    means = _laid_out(numbers["mean"].round(digits), quantity).astype(float)
    of_one_dataset = means.groupby(level="dataset") if means.index.nlevels > 1 else means
    ascending = not higher_is_better(errors)
    best = of_one_dataset.rank(method="min", ascending=ascending).to_numpy() == 1
    caption += f" {'Lower' if ascending else 'Higher'} is better, and the best is bold."
    if table.shape[1] > 1:
        ranks = of_one_dataset.rank(ascending=ascending).mean(axis=1, skipna=False)
        table["mean rank"] = ["n/a" if np.isnan(rank) else f"{rank:.1f}" for rank in ranks]
    return as_latex(table, caption, label or f"tab:{quantity.replace(' ', '-')}", best)


def _by_dataset(results: Any) -> Mapping[Any, Mapping[Any, xr.Dataset]]:
    """The sweeps by data set and method. The only data set of a dict by method is called None."""

    def holds(value: Any, test: Callable) -> bool:
        is_dict = isinstance(value, Mapping) and not isinstance(value, xr.Dataset)
        return is_dict and bool(value) and all(map(test, value.values()))

    for nested in ({None: results}, results):
        if holds(nested, lambda sweeps: holds(sweeps, lambda result: isinstance(result, xr.Dataset))):
            return nested
    raise TypeError(
        "results must be a dict from each method's name to the whole Dataset that sweep returned, or a dict "
        "of such dicts by data set; and none may be empty."
    )


def _method_errors(sweeps: Mapping[Any, xr.Dataset], error: str | None, dataset: Any) -> dict[Any, Any]:
    tested = any("test_error" in result and result["test_error"].count() for result in sweeps.values())
    errors = {}
    for method, result in sweeps.items():
        try:
            name = error or "error"
            is_whole = name in result or name.partition("_")[0] in _PARTS
            errors[method] = _reduced(
                result, name if is_whole else f"{'test' if tested else 'unlabeled'}_{name}"
            )
        except ValueError as cause:
            raise ValueError(f"Can't score {method!r}{_on(dataset)}. {cause}") from cause
    digests = {
        method: result.attrs["splits"] for method, result in sweeps.items() if "splits" in result.attrs
    }
    for marks in digests, {method: set(array["split"].values) for method, array in errors.items()}:
        first = next(iter(marks), None)
        if others := [method for method in marks if marks[method] != marks[first]]:
            raise ValueError(
                f"{first!r} and {others[0]!r} were swept on different splits{_on(dataset)}, so their errors "
                "can't be paired. Give every sweep of a data set the same Splits."
            )
    return errors


def _reduced(result: xr.Dataset, error: str) -> xr.DataArray:
    """One sweep's errors over its counts of labels, if any, and its splits."""
    if error not in result.data_vars or "split" not in result[error].dims:
        raise ValueError(f'It has no {error!r} over "split"; its variables are {list(result.data_vars)}.')
    attributes = result[error].attrs
    counts = [name for name in COUNTS if name in result.coords]
    result = result.expand_dims([name for name in counts if name not in result.dims])
    ok = result["ok"] if "ok" in result else xr.ones_like(result[error], bool)
    if ok.any() and not result[error].count():
        raise ValueError(f"Its {error} is NaN everywhere: the splits have no rows to take it on.")
    seeds = [name for name in map(str, ok.dims) if name.rpartition("__")[2] == "random_state"]
    kept = [*counts, "split", *seeds]
    result = result.assign({"ok": ok, error: result[error].where(ok)})
    if ok.any() and any(size > 1 for name, size in ok.sizes.items() if name not in kept):
        score = error.partition("_")[2]
        by_same_score = score != "error" and any(
            f"{part}_{score}" in result for part in ("validation", "loo")
        )
        result = select_best(result, score if by_same_score else None, keep=kept)
    errors = result[error].reset_coords(drop=True)
    errors = errors.mean([name for name in errors.dims if name not in (*counts, "split")], skipna=False)
    errors = errors.assign_coords(split=errors["split"].values).transpose(*counts, "split")
    return errors.assign_attrs(attributes)


def _on(dataset: Any) -> str:
    return "" if dataset is None else f" on {dataset!r}"


def _statistics(errors: xr.DataArray, baseline: str | None) -> xr.Dataset:
    swept, errors = errors["swept"].reset_coords(drop=True), errors.drop_vars("swept")
    mean, spread, n = _moments(errors, swept)
    n_failed = (swept & errors.isnull()).sum("split")
    numbers = xr.Dataset({"mean": mean, "sd": spread, "n_splits": n, "n_failed": n_failed})
    if baseline is None:
        return numbers
    base = errors.sel({"method": baseline}, drop=True)
    # A difference that is only rounding has no spread either, and would pass for a certain one.
    same = abs(errors - base) <= 1e-12 * abs(base)
    difference, spread, n = _moments((errors - base).where(~same, 0), swept)
    t = (abs(difference) * np.sqrt(n) / spread).where((difference != 0) | (spread != 0), 0)
    p = (2 * xr.apply_ufunc(scipy.stats.t.sf, t, n - 1)).where(errors["method"] != baseline)
    return numbers.assign(difference=difference, p=p, p_holm=p.copy(data=holm(p.values)))


def _moments(values: xr.DataArray, swept: xr.DataArray | None = None) -> tuple[Any, Any, Any]:
    """The mean and standard deviation over the swept splits, NaN if any failed, and their number."""
    swept = xr.ones_like(values, bool) if swept is None else swept
    n = swept.sum("split")
    mean = values.where(swept, 0).sum("split", skipna=False) / n.where(n > 0)
    squares = ((values - mean) ** 2).where(swept, 0).sum("split", skipna=False)
    return mean, np.sqrt(squares / (n - 1).where(n > 1)), n


def holm(p: np.ndarray) -> np.ndarray:
    """Correct p-values for their number by Holm's step-down method. NaN is no test, and stays NaN."""
    order = np.argsort(p, axis=None)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(p.size, np.nan)
    corrected[order] = np.maximum.accumulate(p.ravel()[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).reshape(p.shape)


def _text(numbers: xr.Dataset, alpha: float, digits: int) -> xr.DataArray:
    def cell(mean: float, sd: float, n_failed: int, difference: float, p: float) -> str:
        if np.isnan(mean):
            return "failed" if n_failed else "n/a"
        mark = "" if np.isnan(p) or p > alpha else " ↓" if difference < 0 else " ↑"
        return f"{mean:.{digits}f}" + ("" if np.isnan(sd) else f" ± {sd:.{digits}f}") + mark

    parts = [numbers.get(name, np.nan) for name in ("mean", "sd", "n_failed", "difference", "p_holm")]
    return xr.apply_ufunc(np.vectorize(cell, [object]), *parts)


def _laid_out(cells: xr.DataArray, quantity: str) -> pd.DataFrame:
    """The columns are the counts of labels, or else the data sets."""
    columns = next((name for name in (*COUNTS, "dataset") if name in cells.dims), None)
    if columns is None:
        return cells.to_series().to_frame(quantity)
    cells = cells.transpose(..., columns)
    rows = cells.isel({columns: 0}).to_series().index
    return pd.DataFrame(cells.values.reshape(len(rows), -1), rows, cells.get_index(columns))


def stack(results: Mapping[Any, Any], dim: str) -> Any:
    """Join named xarray objects along the new dimension `dim`, in their order."""
    names = pd.Index(list(results), name=dim, tupleize_cols=False)
    if pd.api.types.is_string_dtype(names):  # xarray can't align indexes of pandas' own type for text
        names = names.astype(object)
    return xr.concat(results.values(), names, join="outer", coords="minimal")


def mean_and_spread(
    errors: xr.DataArray,
    rows: str = "method",
    columns: str = "dataset",
    *,
    scale: float = 100,
    digits: int = 1,
) -> pd.DataFrame:
    """Tabulate "mean (standard deviation)" over the dimension "split", by default in percent."""
    mean, spread, _ = _moments(scale * errors)
    return _cells(f"{{:.{digits}f}} ({{:.{digits}f}})", [mean, spread], rows, columns)


def paired_intervals(
    errors: xr.DataArray,
    baseline: str,
    rows: str = "method",
    columns: str = "dataset",
    *,
    scale: float = 100,
    digits: int = 1,
) -> pd.DataFrame:
    """Tabulate each row's error less the row `baseline`'s on the same splits, with a 95% t interval."""
    difference = scale * (errors.drop_sel({rows: baseline}) - errors.sel({rows: baseline}, drop=True))
    mean, spread, n = _moments(difference)
    margin = scipy.stats.t.ppf(0.975, errors.sizes["split"] - 1) * spread / np.sqrt(n)
    template = "{0} [{0}, {0}]".format(f"{{:+.{digits}f}}")
    return _cells(template, [mean, mean - margin, mean + margin], rows, columns)


def _cells(template: str, parts: list[xr.DataArray], rows: str, columns: str) -> pd.DataFrame:
    text = np.vectorize(lambda *values: "n/a" if np.isnan(values[0]) else template.format(*values))
    return xr.apply_ufunc(text, *parts).transpose(rows, columns).to_pandas()

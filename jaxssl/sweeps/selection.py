"""Choosing settings from a sweep without looking at the rows that score them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from jaxssl.sweeps.axes import as_given
from jaxssl.sweeps.scores import higher_is_better
from jaxssl.sweeps.splits import COUNTS

_HONEST = ("validation_error", "loo_error", "loo_residual")
_HONEST_PARTS = ("validation_", "loo_")
_REPEATS = ("split", "random_state")


def select_best(result: xr.Dataset, by: str | None = None, *, keep: Collection[str] = _REPEATS) -> xr.Dataset:
    """Return, for each split and seed, the cell with the lowest validation or leave-one-out error.

    The chosen settings become coordinates. Each split chooses alone, because one split's labeled rows are
    scored in another. A failed cell is chosen only if all failed, and then its errors are NaN.

    Args:
        result: What `sweep` returned.
        by: "validation_error", "loo_error" or "loo_residual". By default it is the first of them that every
            split has, and the later ones break ties. It may also be a score, such as "validation_f1_macro"
            or just "f1_macro", of which the best value wins, be that the highest or the lowest.
        keep: The dimensions that are not chosen among. Nor are "per_class" and "n_labeled", ever.

    >>> import xarray as xr
    >>> from jaxssl import select_best
    >>> errors = {"loo_error": (("split", "C"), [[0.2, 0.1]]), "ok": (("split", "C"), [[True, True]])}
    >>> select_best(xr.Dataset(errors, {"C": [1.0, 10.0]}))["C"].values
    array([10.])
    """
    ok = result["ok"]
    kept = [name for name in ok.dims if name in keep or name in COUNTS]
    chosen = [name for name in ok.dims if name not in kept]
    criterion = _criteria(result, by)[0]
    tie_breakers = _HONEST[_HONEST.index(criterion) + 1 :] if criterion in _HONEST else _HONEST
    if not chosen:
        return result
    flat = (*(ok.sizes[name] for name in kept), -1)

    def key(errors: xr.DataArray) -> np.ndarray:
        """NaN sorts last. An error breaks no tie among cells of which some lack it, and nor does rounding."""
        errors = -errors if higher_is_better(errors) else errors
        errors = errors.where(~(errors.isnull() & ok).any(chosen), 0).where(ok)
        return errors.transpose(*kept, *chosen).values.astype(np.float32).reshape(flat)

    keys = [key(result[name]) for name in (criterion, *tie_breakers) if name in result]
    best = np.unravel_index(np.lexsort(keys[::-1])[..., 0], [ok.sizes[name] for name in chosen])
    return result.isel(
        {name: xr.DataArray(index, dims=kept) for name, index in zip(chosen, best, strict=True)}
    )


def best_settings(result: xr.Dataset, by: str | None = None) -> dict[str, Any]:
    """Return the settings with the lowest validation or leave-one-out error, averaged over splits and seeds.

    They suit `estimator.set_params(**settings)`. To report an error, use `select_best` instead. Counts of
    labels are averaged over too; for the settings at one count, pass `result.sel(per_class=5)`.

    Args:
        result: What `sweep` returned.
        by: The error to choose by, as for `select_best`.

    >>> import xarray as xr
    >>> from jaxssl import best_settings
    >>> errors = {"loo_error": (("split", "C"), [[0.2, 0.1]]), "ok": (("split", "C"), [[True, True]])}
    >>> best_settings(xr.Dataset(errors, {"C": [1.0, 10.0]}))
    {'C': 10.0}
    """
    repeats = [name for name in (*COUNTS, *_REPEATS) if name in result.dims]
    mean = result[_criteria(result, by)].mean(repeats, keep_attrs=True).assign(ok=result["ok"].all(repeats))
    best = select_best(mean, next(iter(mean.data_vars)))  # type: ignore[arg-type]
    if not best["ok"]:
        raise ValueError("Every setting failed on some split or seed; the result's `status` says why.")
    return {str(name): as_given(best[name]) for name in mean["ok"].dims}


def _criteria(result: xr.Dataset, by: str | None) -> list[str]:
    """The variable to choose by, and then the errors that every cell has."""
    scores = [str(name) for name in result.data_vars if str(name).startswith(_HONEST_PARTS)]
    allowed = list(dict.fromkeys([*_HONEST, *scores]))
    asked = [name for name in allowed if by in (name, name.partition("_")[2])]
    if by is not None and not asked:
        raise ValueError(
            f"Settings may be chosen by {', '.join(allowed)}, never by the scored rows; got {by!r}."
        )
    if not result["ok"].any():
        raise ValueError("Every cell failed; the result's `status` says why.")
    ok = result["ok"]
    lacking = {name: result[name].isnull() & ok for name in allowed if name in result}
    present = [name for name in lacking if not lacking[name].any()]
    usable = [name for name in asked or _HONEST if name in present]
    if not usable:
        gaps = lacking.get(asked[-1] if asked else "loo_error", ok)
        where = "".join(
            f" at {name}={gaps[name][gaps.any(set(gaps.dims) - {name})].values.tolist()}"
            for name in COUNTS
            if name in gaps.dims
        )
        raise ValueError(
            f"Some split or setting{where} has no {by or 'validation or leave-one-out error'}. "
            "Give the splits validation rows. Leaving one out needs a least-squares method with no learned "
            "metric, and at least two different labeled rows in most classes."
        )
    return list(dict.fromkeys([usable[0], *(name for name in _HONEST if name in present)]))

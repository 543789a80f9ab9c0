"""Choosing settings from a sweep without looking at the rows that score them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from jaxssl.sweeps.axes import as_given
from jaxssl.sweeps.splits import COUNTS

_HONEST = ("validation_error", "loo_error", "loo_residual")
_REPEATS = ("split", "random_state")


def select_best(result: xr.Dataset, by: str | None = None, *, keep: Collection[str] = _REPEATS) -> xr.Dataset:
    """Return, for each split and seed, the cell with the lowest validation or leave-one-out error.

    The chosen settings become coordinates. Each split chooses alone, because one split's labeled rows are
    scored in another. A failed cell is chosen only if all failed, and then its errors are NaN.

    Args:
        result: What `sweep` returned.
        by: "validation_error", "loo_error" or "loo_residual". By default it is the first of them that every
            split has. The later ones break ties.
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
    first = _HONEST.index(_criteria(result, by)[0])
    if not chosen:
        return result
    flat = (*(ok.sizes[name] for name in kept), -1)

    def key(errors: xr.DataArray) -> np.ndarray:
        """NaN sorts last. An error breaks no tie among cells of which some lack it, and nor does rounding."""
        errors = errors.where(~(errors.isnull() & ok).any(chosen), 0).where(ok)
        return errors.transpose(*kept, *chosen).values.astype(np.float32).reshape(flat)

    keys = [key(result[name]) for name in _HONEST[first:] if name in result]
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
    mean = result[_criteria(result, by)].mean(repeats).assign(ok=result["ok"].all(repeats))
    best = select_best(mean, by)
    if not best["ok"]:
        raise ValueError("Every setting failed on some split or seed; the result's `status` says why.")
    return {str(name): as_given(best[name]) for name in mean["ok"].dims}


def _criteria(result: xr.Dataset, by: str | None) -> list[str]:
    if by not in (None, *_HONEST):
        raise ValueError(
            f"Settings may be chosen by {', '.join(_HONEST)}, never by the scored rows; got {by!r}."
        )
    if not result["ok"].any():
        raise ValueError("Every cell failed; the result's `status` says why.")
    ok = result["ok"]
    lacking = {name: result[name].isnull() & ok for name in _HONEST if name in result}
    present = [name for name in lacking if not lacking[name].any()]
    if not present or by not in (None, *present):
        gaps = lacking.get(by or "loo_error", ok)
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
    return present[present.index(by) if by else 0 :]

"""The results of a grid as they come in: arrays, a progress bar, and a checkpoint to resume from."""

import os
import pathlib
import pickle
import time
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import joblib
import numpy as np

from jaxssl.atomic import atomic_path, writable_target
from jaxssl.progress import progress as show_progress

CHECKPOINT_FORMAT = 1
_SHARE_OF_TIME_FOR_SAVING = 0.02


class Cells:
    """Named arrays whose leading dimensions are the grid's. Use it as a context manager.

    With a `checkpoint` path, finished cells are saved there as they come, and read back by a later run with
    the same `identity`, which is everything that the results depend on.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        *,
        progress: bool,
        checkpoint: str | os.PathLike | None = None,
        identity: Any = None,
    ) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._done = np.zeros(shape, bool)
        self._path = None if checkpoint is None else writable_target(checkpoint)
        self._next_save = 0.0
        if self._path is not None:
            self._fingerprint = _fingerprint(identity)
            if self._path.exists():
                self._resume(self._path)
        self._progress = show_progress("Sweep", self._done.size, wanted=progress and jax.process_index() == 0)

    def __enter__(self) -> "Cells":
        self._task = self._progress.__enter__()
        self._task.done = int(self._done.sum())
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.__exit__(None, None, None)
        self._save()

    def finished(self, positions: Iterable[Iterable[int]]) -> bool:
        return bool(self._done[_index(positions)].all())

    def store(self, positions: Iterable[Iterable[int]], results: Mapping[str, Any]) -> None:
        """Record the block of cells that covers these positions along each axis."""
        index = _index(positions)
        for name, block in results.items():
            if name not in self.arrays:
                block = np.asarray(block)
                shape = self._done.shape + block.shape[self._done.ndim :]
                self.arrays[name] = np.full(shape, np.nan if block.dtype.kind == "f" else 0, block.dtype)
            self.arrays[name][index] = block
        self._task.done += int((~self._done[index]).sum())
        self._done[index] = True
        if time.monotonic() >= self._next_save:
            self._save()

    def _save(self) -> None:
        if self._path is None or not self.arrays or jax.process_index() > 0:
            return
        start = time.monotonic()
        arrays: dict[str, Any] = {f"cells/{name}": array for name, array in self.arrays.items()}
        with atomic_path(self._path) as scratch, scratch.open("wb") as file:
            np.savez(file, format=CHECKPOINT_FORMAT, fingerprint=self._fingerprint, done=self._done, **arrays)
        self._next_save = start + (time.monotonic() - start) / _SHARE_OF_TIME_FOR_SAVING

    def _resume(self, path: pathlib.Path) -> None:
        advice = "Give another path, or delete that file to start again."
        try:
            with path.open("rb") as file:
                saved = dict(np.lib.npyio.NpzFile(file))
            version, fingerprint, done = saved["format"], saved["fingerprint"], saved["done"]
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise ValueError(f"{path} is damaged, or is not a sweep checkpoint. {advice}") from error
        if version > CHECKPOINT_FORMAT:
            raise ValueError(f"The checkpoint {path} was written by a newer jaxssl. {advice}")
        if fingerprint != self._fingerprint:
            raise ValueError(
                f"The checkpoint {path} was made from other data, splits, settings or versions. {advice}"
            )
        self._done = done
        self.arrays = {
            name.removeprefix("cells/"): array for name, array in saved.items() if name.startswith("cells/")
        }


def _index(positions: Iterable[Iterable[int]]) -> tuple[np.ndarray, ...]:
    return np.ix_(*map(list, positions))


def _fingerprint(identity: Any) -> str:
    try:
        return joblib.hash(identity, hash_name="sha1")
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            "A checkpoint must recognize its settings, which it can't do for one that holds a lambda or "
            "a local function, such as an optax optimizer. Sweep without a checkpoint."
        ) from error

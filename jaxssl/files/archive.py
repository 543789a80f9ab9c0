"""Model files: a NumPy .npz archive of arrays, with one JSON document that describes the rest."""

import json
import os
import zipfile
from importlib.metadata import version
from typing import Any

import numpy as np

from jaxssl.atomic import atomic_path
from jaxssl.files.encoding import decode, encode
from jaxssl.files.errors import check_archive, check_format, reading

FORMAT_VERSION = 3
_MANIFEST = "jaxssl.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator's settings and fitted arrays, random weights included, with no pickle.

    The file is replaced whole or not at all. An optax `optimizer` is code, so it is left out, with a
    warning: the loaded model predicts the same, but needs it set again in order to be fitted again.

    Args:
        model: Any of jaxssl's estimators, fitted or not; a pipeline of them; or a `fit_*` function's model.
        path: Where to write it.

    >>> import tempfile, jaxssl
    >>> model = jaxssl.ELMClassifier(n_hidden=8).fit([[0.0], [1.0]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     jaxssl.save(model, f"{folder}/model.npz")
    ...     jaxssl.load(f"{folder}/model.npz").predict([[1.0]]).tolist()
    ['yes']
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: save(model, path).")
    arrays: dict[str, Any] = {}
    tree = encode(model, arrays, type(model).__name__)
    manifest = {"format": FORMAT_VERSION, "jaxssl": version("jaxssl"), "model": tree}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run or imported: it can only name jaxssl's classes.

    Raises `FileFormatError` for a file that is damaged, foreign, or from a newer format.

    Args:
        path: A file that `save` wrote, in this release or an earlier one.

    >>> import tempfile, jaxssl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     jaxssl.save(jaxssl.RS3ML(lam2=0.1), f"{folder}/model.npz")
    ...     jaxssl.load(f"{folder}/model.npz")
    RS3ML(lam2=0.1)
    """
    with reading(path, "model") as file, zipfile.ZipFile(file) as archive:
        check_archive(path, archive)
        manifest = json.loads(archive.read(_MANIFEST))
        check_format(path, manifest["format"], FORMAT_VERSION)
        if damaged := archive.testzip():
            raise ValueError(f"wrong checksum for {damaged}")
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            # Read once, however often the tree names an array.
            return decode(manifest["model"], dict(arrays))

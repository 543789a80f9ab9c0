"""The citation graphs Cora and Citeseer, as Yang, Cohen and Salakhutdinov (2016) split them for Planetoid."""

import hashlib
import io
import pickle
import zipfile
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
import pooch
from scipy import sparse

from jaxssl.atomic import atomic_path
from jaxssl.datasets.downloads import data_folder
from jaxssl.datasets.source import DatasetUnavailableError, Source

if TYPE_CHECKING:
    from jaxssl.sweeps.splits import Splits

# The SHA-256 of each data set's files, joined in the order of `_PARTS`.
_CHECKSUMS = {
    "cora": "1fbcd03012e63ea0799211371a4534ac2131bc3bc7a778fd861e2ebabc59b19d",
    "citeseer": "0e7ade14c595706029425552eee899a9b37c6ee4a8ac949e18d7c983ac124e55",
}
GRAPHS = tuple(_CHECKSUMS)
_FOLDER = "https://raw.githubusercontent.com/tkipf/gcn/39a4089fe72ad9f055ed6fdb9746abdcfebc4d81/gcn/data"
_PARTS = ("allx", "ally", "tx", "ty", "y", "graph", "test.index")
_MASKS = ("train", "validation", "test")
_N_VALIDATION = 500
_PICKLED_NAMES = {
    "scipy.sparse.csr.csr_matrix",
    "numpy.core.multiarray._reconstruct",
    "numpy.ndarray",
    "numpy.dtype",
    "collections.defaultdict",
    "copy_reg._reconstructor",
    "__builtin__.list",
    "__builtin__.object",
}


def from_planetoid(name: str) -> Source:
    contents = _read(name)
    return Source(sparse.csr_array(contents["X"]), contents["y"])


def load_graph(name: str) -> sparse.csr_array:
    """A data set's citations, as a symmetric SciPy array of ones with an empty diagonal, for `graph=`.

    Args:
        name: One of `GRAPHS`, in any case.

    >>> load_graph("cora").shape  # doctest: +SKIP
    (2708, 2708)
    """
    contents = _read(name)
    edges, n = contents["edges"], len(contents["y"])
    one_way = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(n, n))
    return one_way.maximum(one_way.T)


def standard_split(name: str) -> "Splits":
    """The one transductive split that papers use: 20 labels per class, 500 validation and 1,000 test rows.

    Args:
        name: One of `GRAPHS`, in any case.

    >>> int(standard_split("cora").labeled.sum())  # doctest: +SKIP
    140
    """
    from jaxssl.sweeps.splits import Splits  # loading a data set should not wait for JAX

    contents = _read(name)
    rows = np.arange(len(contents["y"]))
    return Splits(*(np.isin(rows, contents[part]) for part in _MASKS), transductive=True)


def _read(name: str) -> dict[str, np.ndarray]:
    if name.lower() not in GRAPHS:
        raise ValueError(f"{name!r} is not a data set with a graph. Choose from: {', '.join(GRAPHS)}.")
    path = data_folder() / f"{name.lower()}.npz"
    if not path.exists():
        stem = f"{_FOLDER}/ind.{name.lower()}"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            files = {part: _download(f"{stem}.{part}") for part in _PARTS}
            if hashlib.sha256(b"".join(files.values())).hexdigest() != _CHECKSUMS[name.lower()]:
                raise ValueError("The files are not the published ones: their checksum differs.")
            with atomic_path(path) as scratch:
                np.savez_compressed(scratch, **_converted(files))
        except (OSError, ValueError, pickle.UnpicklingError) as error:
            raise DatasetUnavailableError(
                f"Can't get {name} from {stem}.*: {error} Copy {path.name} from another machine to "
                f"{path.parent}, or set JAXSSL_DATA to a folder that has it."
            ) from error
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            return {key: saved[key] for key in ("X", "y", "edges", *_MASKS)}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DatasetUnavailableError(
            f"Can't read {path}: {error}. Delete it to download it again."
        ) from error


def _download(url: str) -> bytes:
    file = io.BytesIO()
    pooch.HTTPDownloader()(url, file, None)
    return file.getvalue()


def _converted(files: dict[str, bytes]) -> dict[str, Any]:
    test = np.array(files.pop("test.index").split(), int)
    parts = {
        name: _InertUnpickler(io.BytesIO(data), encoding="latin1").load() for name, data in files.items()
    }
    words = np.vstack([_matrix(parts["allx"]), _matrix(parts["tx"])])
    rows = np.concatenate([np.arange(len(words) - len(test)), test])
    # Citeseer's graph has some nodes, among the test rows, with neither words nor a class.
    X, y = np.zeros((rows.max() + 1, words.shape[1]), np.uint8), np.full(rows.max() + 1, -1, np.int8)
    X[rows], y[rows] = words, np.vstack([_array(parts["ally"]), _array(parts["ty"])]).argmax(1)
    pairs = np.array([(a, b) for a, cited in parts["graph"].items() for b in cited if a != b], np.int32)
    n_train = len(_array(parts["y"]))
    return {
        "X": X,
        "y": y,
        "edges": np.unique(np.sort(pairs), axis=0),
        "train": np.arange(n_train),
        "validation": n_train + np.arange(_N_VALIDATION),
        "test": np.sort(test),
    }


class _Record(dict):
    """Stands in for every class and function in a pickle, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing, and calls nothing but `_Record`, so a download can't run code."""

    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" not in _PICKLED_NAMES:
            raise pickle.UnpicklingError(f"The file asks for {module}.{name}, which is refused.")
        return _Record


def _array(record: _Record) -> np.ndarray:
    _, shape, dtype, fortran, data = record.state
    values = np.frombuffer(data.encode("latin1"), dtype.state[1] + dtype.arguments[0])  # refuses objects
    return values.reshape(shape, order="F" if fortran else "C")


def _matrix(record: _Record) -> np.ndarray:
    arrays = tuple(_array(record.state[name]) for name in ("data", "indices", "indptr"))
    return sparse.csr_array(arrays, shape=record.state["_shape"]).toarray()

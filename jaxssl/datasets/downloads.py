"""Data sets that are downloaded once, into JAXSSL_DATA or the user's cache."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch

from jaxssl.datasets.source import DatasetUnavailableError, Source


class Remote(NamedTuple):
    url: str
    sha256: str


_GITHUB = "https://raw.githubusercontent.com"
_SSELM = f"{_GITHUB}/DuskRazorWJ/Semi-supervised-ELM/ef8505d38d3ec0b277c364c1d9a098d67308fea0"
_SKFEATURE = f"{_GITHUB}/jundongl/scikit-feature/48cffad4e88ff4b9d2f1c7baffb314d1b3303792/skfeature/data"
REMOTES = {
    "g50c": Remote(
        f"{_SSELM}/sselm/g50c.mat", "9f0d95cb5884d817c1165861b347a428bcc255566d1e74c871bd0de58b23423f"
    ),
    "uspst": Remote(
        f"{_SSELM}/starsvm/data/uspst.mat", "53577dbe246b303b07e5a03bcd7ea93582c8c2bbfac1508040f829d24c4a4918"
    ),
    "coil20": Remote(
        f"{_SKFEATURE}/COIL20.mat", "4595ebdda07f47b0eb014fcfaddc22b452f9aed9c1d9261a0d5bc336c1ee1344"
    ),
    "orl": Remote(
        f"{_SKFEATURE}/ORL.mat", "e257ec36002e48688ed7f3b9fda13f479f2fd98864fa0672d1353eda1912b189"
    ),
}
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_OPENML_FASHION_MNIST = 40996


def data_folder() -> Path:
    """Where downloads are kept. It may be read-only if it already holds what is asked for."""
    return Path(os.environ.get("JAXSSL_DATA") or pooch.os_cache("jaxssl") / "data").expanduser()


def local_path(name: str) -> Path:
    """Where a download lies, or will."""
    return data_folder() / REMOTES[name].url.rpartition("/")[2]


def from_download(name: str) -> Source:
    """A MATLAB file, fetched unless a copy with the right checksum is already there."""
    from scipy.io import loadmat

    (url, sha256), path = REMOTES[name], local_path(name)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
        raise DatasetUnavailableError(
            f"Can't get {name}: {error} Download {url} to {path}, or set JAXSSL_DATA to a folder that has it."
        ) from error
    contents = loadmat(path)
    return Source(contents["X"], contents["y" if "y" in contents else "Y"])


def fashion_mnist() -> Source:
    """The 60,000 training images and then the 10,000 test images, from Debian's package or OpenML."""
    if DEBIAN_FASHION_MNIST.is_dir():
        return Source(
            _read_idx("images-idx3", header=16).reshape(-1, 28 * 28), _read_idx("labels-idx1", header=8)
        )
    from sklearn.datasets import fetch_openml

    try:
        bunch = fetch_openml(data_id=_OPENML_FASHION_MNIST, data_home=data_folder(), as_frame=False)
    except (OSError, ValueError) as error:
        raise DatasetUnavailableError(
            f"Can't get fashion-mnist from OpenML: {error} On Debian, install dataset-fashion-mnist."
        ) from error
    return Source(bunch.data, bunch.target)


def _read_idx(kind: str, *, header: int) -> np.ndarray:
    paths = [DEBIAN_FASHION_MNIST / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
    return np.concatenate(
        [np.frombuffer(gzip.decompress(p.read_bytes()), np.uint8, offset=header) for p in paths]
    )

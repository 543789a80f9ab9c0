"""Several devices, several processes, and sweeps that are killed and resumed."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import xarray as xr

import jaxssl
from jaxssl.estimators import resources
from jaxssl.estimators.inputs import as_rows
from jaxssl.sweeps.grid import Grid
from tests import reference

JOB = [sys.executable, "-m", "tests.distributed_job"]
X, y = reference.blobs(gap=1.5)
SPLITS = jaxssl.few_label_splits(y, 3, 3)


def run(command, devices=1, **variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)} | variables
    return subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, timeout=280).returncode


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "results.npz"
    assert run([*JOB, path]) == 0
    return dict(np.load(path))


def assert_equal_results(path, plain, devices):
    shared = dict(np.load(path))
    assert shared.pop("devices") == devices
    for name, array in shared.items():
        np.testing.assert_allclose(array, plain[name], atol=1e-8, err_msg=name)


@pytest.mark.slow
def test_three_devices_give_the_plain_results(plain, tmp_path):
    assert run([*JOB, tmp_path / "results.npz"], devices=3) == 0
    assert_equal_results(tmp_path / "results.npz", plain, 3)


@pytest.mark.slow
def test_two_processes_give_the_plain_results(plain, tmp_path):
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or run([*isolate, "true"]):
        pytest.skip("needs a network namespace of its own, from unshare")
    # The namespace has only a loopback interface, which starts out down.
    loopback_up = (
        "import fcntl, socket, struct;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"
        "socket.sethostname('localhost')"
    )
    first, second = (shlex.join([*JOB, str(tmp_path / f"{i}.npz"), str(i)]) for i in range(2))
    script = f"{shlex.join([sys.executable, '-c', loopback_up])} && {{ {first} & {second} && wait $!; }}"
    assert run([*isolate, "--uts", "sh", "-c", script]) == 0
    for process in range(2):
        assert_equal_results(tmp_path / f"{process}.npz", plain, 2)


@pytest.mark.slow
@pytest.mark.contract
def test_large_arrays_compiled_as_for_users_give_numpys_result():
    """The two-pass search, tiles and blocks, with none of this suite's flags for quick compilation."""
    script = """
import numpy as np, scipy.sparse as sp, jaxssl
from sklearn.neighbors import kneighbors_graph
from tests import reference

X, y = reference.blobs(6500, d=6)
partial = reference.first_labels(y, 5)
model = jaxssl.SSELMClassifier(n_hidden=800, lam=100, weighting="binary", normalize_laplacian=False)
model.fit(X, partial)
W = kneighbors_graph(X / X.std(0), 10)
L, H = sp.csgraph.laplacian(W.maximum(W.T)).tocsr(), model.hidden_features(X)
expected = H @ reference.sselm(H, L, *reference.class_system(partial), model.C_, model.lam_)
np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-6)
result = jaxssl.sweep(model, X, y, jaxssl.Splits(partial >= 0), {"lam": [1, 100]})["unlabeled_error"]
assert result.sel(lam=100) == np.mean((expected.argmax(1) != y)[partial < 0])
"""
    assert run([sys.executable, "-c", script], XLA_FLAGS="") == 0


def small_sweep(path, X=X, C=(0.1, 1, 10), **options):
    estimator = jaxssl.ELMClassifier(n_hidden=20)
    return jaxssl.sweep(estimator, X, y, SPLITS, {"C": C}, checkpoint=path, **{"memory_budget": 1} | options)


@pytest.mark.slow
def test_a_killed_sweep_goes_on_from_its_finished_chunks(tmp_path, monkeypatch):
    path = tmp_path / "sweep.checkpoint"
    killed_in_the_fifth_chunk = f"""
import itertools, os
from jaxssl.sweeps import checkpoints
from tests.test_scale import small_sweep
checkpoints._SHARE_OF_TIME_FOR_SAVING, count, store = 1, itertools.count(1), checkpoints.Cells.store
checkpoints.Cells.store = lambda *args: store(*args) if next(count) < 5 else os.kill(os.getpid(), 9)
small_sweep({str(path)!r})
"""
    assert run([sys.executable, "-c", killed_in_the_fifth_chunk]) == -9
    whole, blocks, evaluate = small_sweep(None), [], Grid.evaluate
    monkeypatch.setattr(Grid, "evaluate", lambda *args: blocks.append(args[1]) or evaluate(*args))
    xr.testing.assert_allclose(small_sweep(path), whole)
    assert blocks.count("errors") == 9 - 4
    xr.testing.assert_allclose(small_sweep(path, memory_budget=2**20), whole)
    assert blocks.count("errors") == 9 - 4


def test_a_checkpoint_from_other_work_is_refused_and_kept(tmp_path):
    path = tmp_path / "sweep.checkpoint"
    small_sweep(path)
    saved = path.read_bytes()
    for change in ({"X": X + 1e-9}, {"C": (0.1, 1, 11)}):
        with pytest.raises(ValueError, match="made from other data"):
            small_sweep(path, **change)
    assert path.read_bytes() == saved
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a sweep checkpoint"):
        small_sweep(path)
    assert path.read_text() == "notes"


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
@pytest.mark.slow
def test_compiled_code_is_dropped_before_the_memory_maps_run_out_but_not_the_users_own():
    script = """
import jax, numpy as np, jaxssl
from jaxssl.numerics import programs

def maps_after_fit(n):
    jaxssl.ELMClassifier(n_hidden=5).fit(np.random.default_rng(0).normal(size=(n, n)), np.arange(n) % 2)
    return len(open("/proc/self/maps").readlines())

def maps_after_sweep(n):
    y = np.arange(n) % 2
    jaxssl.sweep(jaxssl.ELMClassifier(n_hidden=5), np.eye(n), y, jaxssl.few_label_splits(y, 2, 2))
    return len(open("/proc/self/maps").readlines())

own, compiled = jax.jit(lambda x: x + 1), []
own(1.0)
for maps_after in maps_after_fit, maps_after_sweep:
    programs._USABLE_MAPS = 1
    first, *_, full = map(maps_after, (10, 11, 12, 13))
    programs._USABLE_MAPS = 0
    assert maps_after(14) < (first + full) / 2
jax.monitoring.register_event_duration_secs_listener(lambda *event, **_: compiled.append(event))
own(1.0)
assert not compiled
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_dense_copy_is_checked_against_main_memory_and_not_the_accelerators(monkeypatch):
    monkeypatch.setattr(resources, "free_memory", lambda: 0)
    assert as_rows(scipy.sparse.eye_array(3).tocsr(), keep_sparse=False).shape == (3, 3)
    monkeypatch.setattr(resources, "free_main_memory", lambda: 0)
    with pytest.raises(MemoryError, match="A dense copy"):
        as_rows(scipy.sparse.eye_array(3).tocsr(), keep_sparse=False)

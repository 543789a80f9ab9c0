"""`use_cache` serves what an earlier process compiled, and never anything stale, foreign or damaged."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from jax.tree_util import Partial

import jaxssl
from jaxssl import cache
from jaxssl.numerics import internals, programs
from tests import reference

X, y = reference.blobs(30)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "store", None)  # so that it is put back afterward
    return jaxssl.use_cache(tmp_path)


@pytest.fixture
def compiles(compilations):
    """Do some work as a new process would. Returns whether it compiled anything, and its result."""

    def run(work):
        programs._program.cache_clear()
        compilations.clear()
        result = work()
        return bool(compilations), np.asarray(result).tolist()

    return run


def projected():
    return programs.run(jaxssl.project_psd, np.diag([2.0, -1.0]))


def test_a_damaged_entry_and_another_processor_compile_again(folder, compiles, monkeypatch, capfd):
    expected = [[2, 0], [0, 0]]
    assert [compiles(projected), compiles(projected)] == [(True, expected), (False, expected)]
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for damaged in whole[:5], whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]:
        entry.write_bytes(damaged)
        assert [compiles(projected), compiles(projected)] == [(True, expected), (False, expected)]
    monkeypatch.setattr(internals, "hardware", lambda: b"another processor")
    assert compiles(projected) == (True, expected) and len(list(folder.iterdir())) == 2
    assert capfd.readouterr().err == ""


def test_a_users_code_is_served_only_while_it_computes_the_same(folder, compiles):
    """Neither the function's name nor its source changes here, only what it refers to."""
    outside = {"table": np.ones(5000), "function": jnp.sin}

    def own(x):
        return (outside["function"](x) * outside["table"]).sum()

    def work():
        return programs.run(own, np.zeros(5000))

    assert [compiles(work), compiles(work)] == [(True, 0), (False, 0)]
    outside["function"] = jnp.cos
    assert compiles(work) == (True, 5000)
    outside["table"] = np.where(np.arange(5000) == 2500, 2.0, 1.0)
    assert compiles(work) == (True, 5001)


def test_a_sweep_of_a_users_method_is_kept(folder, compiles):
    def fit_means(X, labels, shrinkage=0.0):
        means = (1 - shrinkage) * labels.weighted_targets.T @ X[labels.rows]
        return Partial(lambda means, X: -((X[:, None] - means) ** 2).sum(2), means)

    class Means(jaxssl.Classifier):
        method = fit_means
        shrinkage: float = 0.0

    def work():
        splits = jaxssl.few_label_splits(y, 2, 2)
        return jaxssl.sweep(Means(), X, y, splits, {"shrinkage": [0.0, 0.9]})["unlabeled_error"]

    compiled, errors = compiles(work)
    assert compiled and compiles(work) == (False, errors)


def test_the_precision_and_an_edited_source_file_change_the_name(monkeypatch):
    def name():
        names = []
        store = type(
            "Store", (), {"program": lambda _, signature, trace: names.append(cache._name(signature))}
        )
        monkeypatch.setattr(programs, "store", store())
        programs.prepare(jaxssl.project_psd, (np.eye(2, dtype=np.float32),), {}, {})
        return names[0]

    usual = name()
    with jax.enable_x64():
        assert usual and name() not in (usual, None)
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: 0)
    assert name() is None


def test_the_folder_is_private_and_bounded(folder, compiles, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 10)
    assert compiles(projected)[0] and not list(folder.iterdir())
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert jaxssl.use_cache(folder.parent) is None and programs.store is None


def test_a_later_process_traces_nothing_even_with_steps_in_scipy(tmp_path):
    script = """if True:
        import sys, jax, jaxssl, numpy as np
        jaxssl.use_cache(sys.argv[1])
        events, X = [], np.random.default_rng(0).normal(size=(300, 2))
        jax.monitoring.register_event_duration_secs_listener(lambda *_, **about: events.append(str(about)))
        model = jaxssl.ELMClassifier(n_hidden=256).fit(X, X[:, 0] > 0)
        print(any("fit_" in event for event in events), model.coef_[0])"""

    def run():
        done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
        assert done.stderr == ""
        return done.stdout.split(maxsplit=1)

    traced, result = run()
    assert traced == "True" and run() == ["False", result]

"""What keeps a first call short: shared code and warm starts; the sign of life; threads."""

import io
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxssl
from jaxssl import progress
from jaxssl.estimators import reuse
from jaxssl.estimators.padding import Padding
from jaxssl.numerics import programs
from tests import reference
from tests.test_contract import ESTIMATORS, PARTIAL, X, each, fit, outputs, usual

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
AUTOS = [jaxssl.AutoClassifier, jaxssl.AutoRegressor]


@each(ESTIMATORS)
def test_a_table_of_another_length_with_other_labels_compiles_nothing(kind, compilations):
    fit(kind)
    compilations.clear()
    rows, classes = reference.blobs(61)
    fit(kind, rows, reference.first_labels(classes, [5, 3, 5]))
    assert compilations == []


@each(AUTOS)
def test_nor_do_other_columns_and_classes_for_the_estimators_with_no_settings(kind, compilations):
    fit(kind)
    compilations.clear()
    fit(kind, np.hstack([X, X**2]), np.minimum(PARTIAL, 1))
    assert compilations == []


@each(ESTIMATORS, quick=[])
def test_padding_changes_no_result(kind, monkeypatch):
    expected = outputs(usual(kind))
    monkeypatch.setattr(Padding, "of", lambda shape, **_: Padding(shape[0], *shape))
    monkeypatch.setattr(kind, "pads_columns", False)
    monkeypatch.setattr(kind, "least_label_capacity", 0)
    np.testing.assert_allclose(outputs(fit(kind)), expected, atol=1e-5)


def test_other_counts_of_splits_and_seeds_compile_nothing(compilations):
    rows, classes = reference.blobs(48)

    def sweep(n_splits, n_seeds):
        splits, grid = jaxssl.few_label_splits(classes, 3, n_splits), {"random_state": range(n_seeds)}
        return jaxssl.sweep(jaxssl.ELMClassifier(n_hidden=20), rows, classes, splits, grid)

    larger = sweep(10, 5)
    compilations.clear()
    smaller = sweep(9, 4)
    assert compilations == []
    np.testing.assert_array_equal(smaller["unlabeled_error"], larger["unlabeled_error"][:9, :4])


@each([*AUTOS, jaxssl.SSELMClassifier, jaxssl.SSELMRegressor])
def test_a_warm_start_skips_what_needs_no_labels_and_changes_no_result(kind, monkeypatch):
    model, ran, rows = fit(kind).set_params(warm_start=True), [], X.copy()
    more = np.where(np.arange(48) < 14, np.arange(48) % 3, np.nan)
    run = reuse._run
    monkeypatch.setattr(reuse, "_run", lambda step, inputs: ran.append(step.axes) or run(step, inputs))

    def starts_afresh(y):
        ran.clear()
        model.fit(rows, y)
        return frozenset() in ran

    assert starts_afresh(np.where(PARTIAL < 0, np.nan, PARTIAL)) and not starts_afresh(more)
    warm = outputs(model)
    rows[0, 0] += 1  # the same array, changed in place
    assert starts_afresh(more) and not np.array_equal(outputs(model), warm)
    np.testing.assert_allclose(outputs(model.set_params(warm_start=False).fit(X, more)), warm, atol=1e-6)


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_line_in_a_terminal_only(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress.progress("quick"):
        pass
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress("Sweep", 8), progress.progress("RS3ML"):
        for _ in range(100 * terminal + 1):
            time.sleep(0.05 * ("RS3ML" not in stream.getvalue()))
    assert (
        ("0/8" in stream.getvalue() and "RS3ML" in stream.getvalue()) if terminal else not stream.getvalue()
    )
    assert "quick" not in stream.getvalue()


def test_a_fit_finishes_in_a_thread_that_outlives_the_main_one():
    script = """if True:
        import threading, numpy as np, jaxssl
        model, X = jaxssl.ELMClassifier(n_hidden=256), np.random.default_rng(0).normal(size=(300, 2))

        def fit():
            threading.main_thread().join()
            print(model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0))

        threading.Thread(target=fit).start()"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) > 0.9


def test_an_array_that_a_users_jit_has_seen_in_float32_keeps_its_digits():
    matrix = np.eye(2) / 3
    in_float32 = jax.jit(lambda factor: matrix * factor)
    in_float32(1.0)
    with jax.enable_x64():
        np.testing.assert_allclose(programs.run(jaxssl.project_psd, matrix), matrix, rtol=1e-14)

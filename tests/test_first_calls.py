"""What keeps a first call short: shared code, warm starts, the commands' store; and the sign of life."""

import io
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import jaxssl
from jaxssl import progress
from jaxssl.estimators import base
from jaxssl.estimators.padding import Padding
from jaxssl.numerics.compiled import around_blocks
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


@pytest.mark.slow
@each(ESTIMATORS)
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
    monkeypatch.setattr(
        base,
        "_showing_steps",
        lambda name: around_blocks(lambda key, _, run: ran.append(key.function.__name__) or run()),
    )

    def blocks(y):
        ran.clear()
        model.fit(rows, y)
        return {"survey", "fit_graph", "roughness", "nearest_neighbors"} & set(ran)

    assert blocks(np.where(PARTIAL < 0, np.nan, PARTIAL)) and not blocks(more)
    warm = outputs(model)
    rows[0, 0] += 1  # the same array, changed in place
    assert blocks(more) and not np.array_equal(outputs(model), warm)
    np.testing.assert_array_equal(outputs(model.set_params(warm_start=False).fit(X, more)), warm)


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_line_in_a_terminal_only(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress.progress("quick"):
        pass
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress("Sweep", 8), progress.progress("RS3ML") as task:
        task.step = "solve"
        for _ in range(100 * terminal + 1):
            time.sleep(0.05 * ("RS3ML solve" not in stream.getvalue()))
    assert (
        ("0/8" in stream.getvalue() and "RS3ML solve" in stream.getvalue())
        if terminal
        else not stream.getvalue()
    )
    assert "quick" not in stream.getvalue()


@pytest.mark.slow
def test_a_later_process_traces_nothing_and_mends_a_store_that_was_cut_short(tmp_path):
    script = """if True:
        import pathlib, jax, jaxssl
        from jaxssl.cli import cache
        from jaxssl.numerics import programs
        programs.store, events = cache.ProgramFolder(pathlib.Path.cwd()), []
        jax.monitoring.register_event_duration_secs_listener(lambda *_, **about: events.append(str(about)))
        model = jaxssl.ELMClassifier(n_hidden=5).fit([[0.0], [1.0], [5.0], [6.0]], [0, 0, 1, 1])
        print(any("fit_" in event for event in events), model.coef_.sum())"""

    def run():
        environment = os.environ | {"PYTHONPATH": os.path.dirname(jaxssl.__path__[0])}
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.stderr == ""
        return done.stdout.split()

    traced, result = run()
    assert traced == "True" and run() == ["False", result]
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:5])
    assert run() == ["True", result] and min(entry.stat().st_size for entry in tmp_path.iterdir()) > 5

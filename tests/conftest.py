import gc
import os

import jax
import pytest

from jaxssl.numerics.programs import QUICK_TO_COMPILE

# Compilation is most of the suite's time, and its arrays are small. test_scale.py runs large ones as
# users do, in a process without these flags.
os.environ.setdefault(
    "XLA_FLAGS", " ".join(f"--{name}={value}".lower() for name, value in QUICK_TO_COMPILE.items())
)
# Tracing makes millions of objects that live on, and at its usual pace the collector keeps walking them all.
gc.set_threshold(200_000)


@pytest.fixture(autouse=True, scope="session")
def private_state(tmp_path_factory):
    """The commands keep receipts of their outputs, which must not land in the developer's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def no_cache(monkeypatch):
    """A command would turn the cache on for the whole process, and write to the developer's home."""
    for module in ("jaxssl.cli.predict", "jaxssl.cache"):
        monkeypatch.setattr(f"{module}.use_cache", lambda: None)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def compilations():
    """A list that grows by one with each compilation."""
    seen = []

    def record(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield seen
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share compiled code, so they run in one process unless they name a group themselves."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_sessionfinish():
    """Otherwise the last collections, over all that was traced, outlast the time that a worker has to end."""
    gc.freeze()

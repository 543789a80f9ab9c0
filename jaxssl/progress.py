"""A line that shows long work going on. It appears in terminals and notebooks, and never in a log file."""

import contextlib
import dataclasses
import shutil
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar

_QUIET_SECONDS, _REFRESH_SECONDS = 2.0, 0.5


@dataclasses.dataclass
class Task:
    """Set `done` as the work goes on. A task inside another shares its line."""

    name: str
    total: int | None
    shown: bool
    done: int = 0
    inner: "Task | None" = None

    def __str__(self) -> str:
        count = f"{self.done:,}/{self.total:,}" if self.total else ""
        return " ".join(filter(None, [self.name, count, str(self.inner or "")]))


_current: ContextVar[Task | None] = ContextVar("task", default=None)


@contextlib.contextmanager
def progress(name: str, total: int | None = None, *, wanted: bool = True) -> Iterator[Task]:
    outer, ended = _current.get(), threading.Event()
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    task = Task(name, total, wanted and (outer.shown if outer else watched))
    token, ticker = _current.set(task), threading.Thread(target=_show, args=(task, ended), daemon=True)
    if outer:
        outer.inner = task
    elif task.shown:
        ticker.start()
    try:
        yield task
    finally:
        _current.reset(token)
        ended.set()
        if outer:
            outer.inner = None
        elif task.shown:
            ticker.join()


def between_updates() -> contextlib.AbstractContextManager:
    """Lift the line while something else is printed."""
    return (
        sys.modules["tqdm"].tqdm.external_write_mode()
        if "tqdm.std" in sys.modules
        else contextlib.nullcontext()
    )


def _show(task: Task, ended: threading.Event) -> None:
    """This has a thread of its own, so that the clock goes on while compiled code runs."""
    if ended.wait(_QUIET_SECONDS):
        return
    from tqdm import tqdm  # the plain one, unlike its widget, needs nothing more in a notebook

    columns, lines = shutil.get_terminal_size()  # tqdm would take a terminal of unknown size for an empty one
    layout = None if task.total else "{desc} [{elapsed}{postfix}]"
    with tqdm(
        desc=task.name,
        total=task.total,
        bar_format=layout,
        leave=False,
        smoothing=0,
        ncols=columns,
        nrows=lines,
    ) as bar:
        bar.start_t -= _QUIET_SECONDS
        while not ended.is_set():
            bar.n = task.done
            bar.set_postfix_str(str(task.inner or ""))
            ended.wait(_REFRESH_SECONDS)

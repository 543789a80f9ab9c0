"""The `jaxssl` command. Nothing heavy is imported until a subcommand runs."""

import gc
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from jaxssl.cli.arguments import parser
from jaxssl.extras import MissingExtraWarning
from jaxssl.progress import between_updates, progress

_OBJECTS_PER_COLLECTION = 1_000_000  # imports and tracing make many objects, and little garbage
_ESTIMATOR = re.compile(r"^[A-Z]\w+\([^()]*\)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status. Any failure is one line on standard error."""
    arguments = vars(parser().parse_args(argv))
    name = arguments.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        with _plain_messages(), progress(f"jaxssl {name}"):
            import_module(f"jaxssl.cli.{name}").run(**arguments)
    except KeyboardInterrupt:
        _tell("interrupted")
        return 130
    except Exception as error:
        _tell(f"error: {_describe(error)}")
        return 1
    finally:
        gc.set_threshold(*usual)
    return 0


def command() -> int:
    """The entry point of the program."""
    # Otherwise JAX takes three quarters of a GPU's memory, however small the table is.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    status = main()
    gc.freeze()  # or the exit would spend a tenth of a second on collecting what is about to go anyway
    return status


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        cause = _without_settings(error) if "are free" in str(error) else "The memory ran out."
        return f"{cause} Use fewer rows, leave out columns with --ignore, or use a machine with more memory."
    if _ESTIMATOR.match(str(error)):
        return (
            f"{_without_settings(error)} Look for extreme numbers, and leave out their columns with --ignore."
        )
    if isinstance(error, ValueError | OSError):
        return str(error).replace(" as text_model.", " as --text-model.")
    return f"{type(error).__name__}: {error}"


def _without_settings(message: Exception | str) -> str:
    """The first sentence of an estimator's message. The rest is advice on settings that a command lacks."""
    return _ESTIMATOR.sub("The fit", str(message)).split(". ")[0].rstrip(".") + "."


def _warn(message: Warning | str, *details: object, **named: object) -> None:
    if isinstance(message, MissingExtraWarning):
        return _tell(f"warning: {message}")
    advice = (
        " Label a few rows that are unlike the labeled ones."
        if type(message).__name__ == "UnreachedRowsWarning"
        else ""
    )
    _tell(f"warning: {_without_settings(message)}{advice}")


def _tell(message: str) -> None:
    with between_updates():
        print("jaxssl:", *message.split(), file=sys.stderr)


class _Notes(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with between_updates():
            super().emit(record)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Print the library's notes on standard output, and its warnings without their source lines."""
    logger, handler = logging.getLogger("jaxssl"), _Notes(sys.stdout)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            yield
    finally:
        logger.removeHandler(handler)

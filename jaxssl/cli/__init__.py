"""The `jaxssl` command. Nothing heavy is imported until a subcommand runs."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from jaxssl.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status. Any failure is one line on standard error."""
    arguments = vars(parser().parse_args(argv))
    command = arguments.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _plain_messages():
            import_module(f"jaxssl.cli.{command}").run(**arguments)
    except KeyboardInterrupt:
        _tell("interrupted")
        return 130
    except Exception as error:
        _tell(f"error: {_describe(error)}")
        return 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"


def _tell(message: str) -> None:
    print("jaxssl:", *message.split(), file=sys.stderr)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Print the library's notes on standard output, and its warnings without their source lines."""
    logger, handler = logging.getLogger("jaxssl"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)

"""What to tell someone who lacks an optional dependency."""

import sys


def install_hint(extra: str) -> str:
    """The sentence that ends such a message."""
    if extra == "text" and sys.version_info >= (3, 15):
        return 'It has no build for this Python yet. On Python 3.14, run in a clone: pip install ".[text]"'
    return f'Install it by running, in a clone of jaxssl: pip install ".[{extra}]"'


class MissingExtraWarning(UserWarning):
    """The work goes on, but an optional dependency would do it better."""

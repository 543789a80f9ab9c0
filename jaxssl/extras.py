"""What to tell someone who lacks an optional dependency."""


def install_hint(extra: str) -> str:
    """The sentence that ends such a message."""
    return f'Install it by running, in a clone of jaxssl: pip install ".[{extra}]"'


class MissingExtraWarning(UserWarning):
    """The work goes on, but an optional dependency would do it better."""

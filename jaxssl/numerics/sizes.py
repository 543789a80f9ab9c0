"""Standard sizes. An array that is padded to one shares compiled code with all others of about its size."""

# A small table costs little however it is padded, so its sizes lie further apart.
_SMALL_TABLES = (192, 320, 640, 1024, 1280, 1536, 2048)
MOST_PADDED_ROWS = 2**15
"""Beyond this, padding would cost more time and memory than compiling does."""


def round_up(size: int, *, per_doubling: int = 4, least_step: int = 8) -> int:
    """The next standard size, of which there are `per_doubling` from one power of two to the next."""
    step = max(least_step, 2 ** int(size).bit_length() // (2 * per_doubling))
    return max(-(-int(size) // step), 1) * step


def standard_rows(n: int) -> int:
    """The length to which a table of n rows is padded."""
    if n > MOST_PADDED_ROWS:
        return n
    return next((size for size in _SMALL_TABLES if n <= size), round_up(n))

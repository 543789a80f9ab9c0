"""Keeping a command's outputs off its inputs."""

import itertools
import os
from pathlib import Path


def check_distinct(**paths: Path | None) -> None:
    """Refuse two roles for one file, however it is reached: by another spelling, a link or a hard link."""
    given = {role: path for role, path in paths.items() if path is not None}
    for (role, path), (other_role, other) in itertools.combinations(given.items(), 2):
        linked = path.exists() and other.exists() and path.samefile(other)
        if linked or os.path.realpath(path) == os.path.realpath(other):
            raise ValueError(
                f"The {other_role} {other} is the same file as the {role}. Give it another name."
            )

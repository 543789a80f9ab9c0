import os

import pytest

from jaxssl.atomic import atomic_path


def test_a_failure_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "file").touch(mode=0o600)
    (tmp_path / "link").symlink_to("file")
    with atomic_path(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "file").read_text(), (tmp_path / "file").stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent/file", "does not exist"), ("pipe", "not a regular file")]
)
def test_a_path_that_cannot_be_replaced(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match=cause), atomic_path(tmp_path / name):
        pass

import errno
import os
import subprocess
import sys

import pytest

import jaxssl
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


def test_the_scratch_file_is_a_sibling_with_the_right_permissions(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "private").touch(mode=0o600)
    for name, like in ((f"{'long' * 62}.csv", "plain"), ("private", "private")):
        with atomic_path(tmp_path / name) as scratch:
            scratch.write_text("new")
            assert (scratch.parent, scratch.suffix) == (tmp_path, (tmp_path / name).suffix)
            assert scratch.stat().st_mode == (tmp_path / like).stat().st_mode


def test_a_full_disk_names_the_file(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space left on device: '.*mine.csv'"),
        atomic_path(tmp_path / "mine.csv"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_the_next_write_clears_up_after_a_killed_one_but_not_a_running_one(tmp_path):
    code = (
        "import os, sys; from jaxssl.atomic import atomic_path\n"
        "with atomic_path(sys.argv[1]) as scratch: scratch.write_text('half'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "file"], cwd=os.path.dirname(jaxssl.__path__[0]))
    assert len(os.listdir(tmp_path)) == 1
    with atomic_path(tmp_path / "file") as running:
        running.write_text("last")
        with atomic_path(tmp_path / "file") as scratch:
            scratch.write_text("first")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["last"]

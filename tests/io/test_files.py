import signal
import subprocess
import sys

import pytest

from pinnspec.io.files import write_atomically


def test_concurrent_writes_use_distinct_temporary_files(tmp_path):
    with write_atomically(tmp_path / "a.csv") as first, write_atomically(tmp_path / "b.csv") as second:
        first.write_text("a")
        second.write_text("b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "a", "b.csv": "b"}


def test_atomic_write_preserves_mode_and_symlink(tmp_path):
    (target := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    with write_atomically(link) as partial:
        partial.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_symlink_loop_is_overwritten(tmp_path):
    (loop := tmp_path / "loop.csv").symlink_to(loop)
    with write_atomically(loop) as partial:
        partial.write_text("new")
    assert loop.read_text() == "new"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_killed_write_leaves_no_permanent_partial_file(tmp_path, signal_name):
    script = f"""
import pathlib, signal
from pinnspec.io.files import write_atomically
with write_atomically(pathlib.Path("a.csv")) as path:
    path.write_text("half")
    signal.raise_signal(signal.{signal_name})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode in (143, -signal.SIGKILL)
    assert len(list(tmp_path.iterdir())) == (signal_name == "SIGKILL")
    with write_atomically(tmp_path / "b.csv"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["b.csv"]

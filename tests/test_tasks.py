"""`tasks.py`, with its subprocesses recorded and not run."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tasks


@pytest.mark.parametrize(
    ("platform", "versions", "scripts", "requirement"),
    [
        ("linux", "2.14.0, 2.13.0+cpu, 2.12.0", "bin", "torch==2.13.0"),
        ("win32", "2.15.0, 2.14.0", "Scripts", "torch"),
    ],
)
def test_demo_installs_an_available_torch_once_and_announces_the_download(
    tmp_path, monkeypatch, capsys, platform, versions, scripts, requirement
):
    commands = []

    def record_command(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, int("show" in command), f"Available versions: {versions}")

    (tmp_path / "pyvenv.cfg").touch()
    monkeypatch.setenv("VENV", str(tmp_path))
    monkeypatch.delenv("TORCH", raising=False)
    monkeypatch.setattr(sys, "argv", ["tasks.py", "demo"])
    monkeypatch.setattr(tasks, "sys", SimpleNamespace(platform=platform, version_info=sys.version_info))
    monkeypatch.setattr(subprocess, "run", record_command)
    assert tasks.main() == tasks.main() == 0
    [install] = [command for command in commands if "install" in command]
    assert install[-1] == requirement and "--quiet" not in install
    assert Path(commands[-1][0]) == tmp_path / scripts / "pinnspec"
    assert "GB to download" in capsys.readouterr().out

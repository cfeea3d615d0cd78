from contextlib import suppress

import psutil
import pytest
from tests.runner.support import write_spec

from pinnspec_storage import Store


@pytest.fixture
def store(monkeypatch):
    """The test's store. Runs that a failed test leaves in it are deleted, which ends their workers."""
    monkeypatch.setenv("PINNSPEC_CHECKPOINT_SECONDS", "0.3")
    yield (store := Store())
    for run in store.list_runs():
        if run.active:
            store.delete_run(run.id)


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path)


@pytest.fixture
def background(store):
    """Finds the processes that serve this test's store: `background("scheduler")`, `background("worker")`."""

    def find_processes(module):
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if {f"pinnspec.runner.{module}", str(store.home)} <= set(process.cmdline()):
                    processes.append(process)
        return processes

    return find_processes

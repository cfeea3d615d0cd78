"""The detached process that starts a worker for each queued run as capacity allows. It exits after its last run.

A file lock allows one scheduler per store. Workers outlive it, and `ensure_scheduler_running` starts a new one.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from pinnspec.runner import resources
from pinnspec.system_limits import count_usable_cores
from pinnspec_storage import Run, RunError, Store, StoreError
from pinnspec_storage.errors import translate_errors
from pinnspec_storage.workers import is_locked

POLL_INTERVAL_SECONDS = 0.25
MAX_CONSECUTIVE_FAILURES = 20


def ensure_scheduler_running(store: Store) -> subprocess.Popen[bytes] | None:
    """Starts a detached scheduler if runs are waiting and none is running. Returns the new process, or None."""
    with translate_errors(store.home):
        if not store.queue.list_waiting_runs() or is_locked(_get_lock_path(store)):
            return None
    process = _spawn_process(store, "scheduler", stderr=subprocess.DEVNULL, cwd=store.home)
    threading.Thread(target=process.wait, name="scheduler's reaper", daemon=True).start()
    return process


def _get_lock_path(store: Store) -> Path:
    return store.home / "scheduler.lock"


def _spawn_process(store: Store, module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", f"pinnspec.runner.{module}", str(store.home), *arguments]
    options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    if sys.platform != "win32":
        return subprocess.Popen(command, start_new_session=True, **options)
    # A hidden console of its own outlives the terminal, and is inherited through a virtual environment's launcher.
    flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:
        return subprocess.Popen(command, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
    except PermissionError:  # The enclosing job object forbids breaking away.
        return subprocess.Popen(command, creationflags=flags, **options)


@dataclass
class WorkerProcess:
    process: subprocess.Popen[bytes]
    stderr: IO[bytes]
    threads: int
    gpu: str | None
    claimed: bool = False


class Scheduler:
    """Starts runs in FIFO order. Each gets a fixed number of threads, and the least loaded GPU."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._core_count = count_usable_cores()
        self._gpus = resources.list_gpus()
        self._default_concurrency = resources.get_default_concurrency()
        self._children: dict[str, WorkerProcess] = {}

    def drain_queue(self) -> None:
        """Polls until no run is left. Raises `StoreError` after `MAX_CONSECUTIVE_FAILURES` failed polls."""
        failure_count = 0
        while True:
            try:
                if not self.poll_workers():
                    return
                failure_count = 0
            except StoreError:
                failure_count += 1
                if failure_count == MAX_CONSECUTIVE_FAILURES:
                    raise
            time.sleep(POLL_INTERVAL_SECONDS)

    def poll_workers(self) -> bool:
        """Reaps exited workers, starts new ones, and returns whether any run is waiting or training."""
        self._reap_workers()
        return self._start_waiting_runs() or bool(self._children)

    def _reap_workers(self) -> None:
        for run, child in list(self._children.items()):
            if child.process.poll() is None:
                continue
            if child.process.returncode and not child.claimed:
                child.stderr.seek(0)
                last_error_line = child.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
                self._store.queue.mark_failed(run, f"Its worker could not start: {last_error_line or 'it was killed'}")
            child.stderr.close()
            del self._children[run]

    def _start_waiting_runs(self) -> bool:
        """Starts as many runs as capacity allows, and returns whether any are still waiting."""
        default_limit = self._store.queue.get_worker_limit() or self._default_concurrency
        threads = {run.id: run.threads or 1 for run in self._store.list_runs(status="running")}
        for run, child in self._children.items():
            child.claimed |= run in threads
            threads[run] = child.threads
        for waiting in self._store.queue.list_waiting_runs():
            if waiting.run in threads:
                continue
            limit = waiting.concurrency or default_limit
            thread_count = waiting.threads or max(1, self._core_count // limit)
            if threads and (
                len(threads) >= limit or sum(threads.values()) + thread_count > max(self._core_count, limit)
            ):
                return True
            with suppress(RunError):  # It may have been deleted meanwhile.
                self._start_worker(self._store.find_run(waiting.run), thread_count)
                threads[waiting.run] = thread_count
        return False

    def _start_worker(self, run: Run, threads: int) -> None:
        environment = os.environ | resources.make_thread_limit_environment(threads)
        gpu = None
        if self._gpus and resources.accepts_any_gpu(run.settings):
            load = Counter(child.gpu for child in self._children.values())
            gpu = environment["CUDA_VISIBLE_DEVICES"] = min(self._gpus, key=load.__getitem__)
        stderr = tempfile.TemporaryFile()  # noqa: SIM115
        process = _spawn_process(self._store, "worker", run.id, env=environment, stderr=stderr)
        self._children[run.id] = WorkerProcess(process, stderr, threads, gpu)


def run_scheduler(store: Store) -> None:
    """Drains the queue, and rechecks it after releasing the lock: a run queued just before started no scheduler."""
    while store.queue.list_waiting_runs():
        try:
            with FileLock(_get_lock_path(store), timeout=1):
                Scheduler(store).drain_queue()
        except Timeout:
            return


if __name__ == "__main__":
    run_scheduler(Store(sys.argv[1]))

"""The process that trains one queued run in the background. The result is reported only through the store."""

import sys
from contextlib import suppress

from pinnspec.errors import InputError, TrainingError
from pinnspec.runner.foreground import RunInterrupted, train_in_process
from pinnspec_storage import Store

WRITE_RETRY_TIMEOUT_SECONDS = 24 * 3600.0
"""A background worker cannot report a fallback checkpoint's path, so it waits for free space in the store."""


def run_worker(store: Store, run: str) -> None:
    with store.queue.register_worker() as worker, suppress(InputError, TrainingError, RunInterrupted):
        train_in_process(store, run, worker, write_timeout_seconds=WRITE_RETRY_TIMEOUT_SECONDS)


if __name__ == "__main__":
    run_worker(Store(sys.argv[1]), sys.argv[2])

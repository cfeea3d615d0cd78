"""SQLite's limit on a value, and a read-only file system."""

import errno
import os
import sqlite3

import pytest
from sqlalchemy import Engine, event
from tests.storage.support import OUTCOME, claim_new_run, record_start

from pinnspec_storage import Store, StoreError, weights


@pytest.fixture
def small_value_limit(monkeypatch):
    def set_limit(connection, _):
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)

    monkeypatch.setattr(weights, "MAX_CHUNK_BYTES", 4000)
    event.listen(Engine, "connect", set_limit)
    yield
    event.remove(Engine, "connect", set_limit)


def test_weights_larger_than_the_value_limit_round_trip(small_value_limit):
    store = Store()
    content = os.urandom(50_001)
    with store.queue.register_worker() as worker:
        lease = claim_new_run(store, worker, warm_start=content[::-1])
        lease.record_outcome("finished", OUTCOME, content)
        assert store.get_weights(lease.run) == content
        store.queue.requeue_run(lease.run, worker)
        lease = store.queue.claim_run(lease.run, worker)
        record_start(lease)
        lease.record_outcome("finished", OUTCOME, content[:5000])
    assert (store.get_weights(lease.run), store.get_warm_start_weights(lease.run)) == (content[:5000], content[::-1])


def test_read_only_store_lists_runs_and_rejects_workers(monkeypatch):
    def raise_read_only(*arguments, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    store = Store()
    with store.queue.register_worker() as worker:
        claim_new_run(store, worker)
        with monkeypatch.context() as patch:
            for name in ("open", "unlink"):
                patch.setattr(os, name, raise_read_only)
            assert [run.status for run in store.list_runs()] == ["running"]
            with pytest.raises(StoreError, match="Read-only"), store.queue.register_worker():
                pass

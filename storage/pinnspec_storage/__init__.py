"""The run store: one SQLite database, and a checkpoint directory for each run."""

from pinnspec_storage.errors import LeaseLost, RunError, StoreError
from pinnspec_storage.lease import Lease
from pinnspec_storage.records import (
    CheckpointRecord,
    Curve,
    HistoryBatch,
    LogLine,
    Run,
    RunDetails,
    Status,
    Study,
    Submission,
)
from pinnspec_storage.store import Store
from pinnspec_storage.workers import Worker

__all__ = [
    "CheckpointRecord",
    "Curve",
    "HistoryBatch",
    "Lease",
    "LeaseLost",
    "LogLine",
    "Run",
    "RunDetails",
    "RunError",
    "Status",
    "Store",
    "StoreError",
    "Study",
    "Submission",
    "Worker",
]

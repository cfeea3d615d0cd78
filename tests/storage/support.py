"""Stored runs that took no training."""

from pinnspec_storage import HistoryBatch, Submission

OUTCOME = {
    "reason": "converged",
    "verdict": "verified",
    "message": "Converged.",
    "steps": 10,
    "seconds": 1.5,
    "residual": 1e-5,
    "error": 1e-4,
    "unknowns": {},
    "family": {},
}


def claim_new_run(store, worker, **submitted):
    [run] = store.queue.add_runs([Submission(**{"name": "demo", "text": "problem: {}"} | submitted)], worker)
    return store.queue.claim_run(run, worker)


def record_start(lease, after=-1, settings=None):
    lease.record_start(
        after=after, resolved="resolved", settings=settings or {}, device="cpu", threads=1, environment={}
    )


def make_history_batch(numbers, scale=1.0):
    return HistoryBatch([(step, step / 10, {"loss": scale * step}) for step in numbers])


def store_finished_run(store, outcome=None, status="finished", **submitted):
    with store.queue.register_worker() as worker:
        lease = claim_new_run(store, worker, **submitted)
        record_start(lease, settings=submitted.get("settings"))
        lease.record_batch(make_history_batch(range(1, 11)))
        lease.record_outcome(status, OUTCOME | (outcome or {}), b"weights")
    return store.find_run(lease.run)

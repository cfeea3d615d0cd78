"""The first schema."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _required(**kinds: type) -> list[Column]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: type) -> list[Column]:
    return [Column(name, kind) for name, kind in kinds.items()]


def _key(**kinds: type) -> list[Column]:
    return [Column(name, kind, primary_key=True) for name, kind in kinds.items()]


def _run(*, key: bool) -> Column:
    return Column(
        "run", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, primary_key=key, index=not key
    )


def _per_run(name: str, *columns: Column) -> None:
    op.create_table(name, _run(key=True), *columns)


def upgrade() -> None:
    op.create_table(
        "runs",
        *_key(number=Integer),
        Column("id", Text, nullable=False, unique=True),
        *_required(name=Text, status=Text, message=Text, created=Float, steps=Integer, seconds=Float, figures=JSON),
        *_required(settings=JSON, fingerprint=Text, variant=JSON, tags=JSON, note=Text, stopping=Boolean),
        *_optional(device=Text, threads=Integer, parent=Text, sweep=Text, concurrency=Integer),
        *_optional(worker=Text, host=Text, heartbeat=Float),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_status", "runs", ["status"])
    op.create_index("ix_runs_sweep", "runs", ["sweep"])
    _per_run(
        "details",
        *_required(text=Text, file=Text, overrides=JSON, environment=JSON),
        *_optional(resolved=Text, outcome=JSON),
    )
    op.create_table("contents", *_key(digest=Text), *_required(content=LargeBinary))
    _per_run(
        "files", *_key(name=Text), Column("digest", Text, ForeignKey("contents.digest"), nullable=False, index=True)
    )
    _per_run("weights", *_key(role=Text), *_required(content=LargeBinary))
    _per_run("metrics", *_key(name=Text, step=Integer), *_required(points=LargeBinary))
    _per_run("snapshots", *_key(kind=Text, step=Integer), *_required(names=JSON, columns=LargeBinary))
    op.create_table("log", *_key(number=Integer), _run(key=False), *_required(step=Integer, time=Float, text=Text))
    op.create_table("preferences", *_key(name=Text), *_required(value=Integer))

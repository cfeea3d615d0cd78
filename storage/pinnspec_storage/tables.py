"""The current schema. A change here needs a migration, and a new `database.SCHEMA_VERSION`.

Times are seconds since the epoch. Metrics that may be NaN are stored as JSON text, since SQLite maps NaN to NULL.
"""

from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _make_run_id_column() -> Column[str]:
    return Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


runs = Table(
    "runs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("message", Text, nullable=False, default=""),
    Column("created", Float, nullable=False),
    Column("steps", Integer, nullable=False, default=0),
    Column("seconds", Float, nullable=False, default=0.0),
    Column("figures", JSON, nullable=False, default={}),
    Column("settings", JSON, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("device", Text),
    Column("threads", Integer),
    Column("parent", Text),
    Column("sweep", Text, index=True),
    Column("variant", JSON, nullable=False),
    Column("tags", JSON, nullable=False, default=[]),
    Column("note", Text, nullable=False, default=""),
    Column("stopping", Boolean, nullable=False, default=False),
    Column("concurrency", Integer),
    Column("worker", Text),
    Column("host", Text),
    Column("heartbeat", Float),
    sqlite_autoincrement=True,
)

details = Table(
    "details",
    metadata,
    _make_run_id_column(),
    Column("text", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("overrides", JSON, nullable=False),
    Column("resolved", Text),
    Column("environment", JSON, nullable=False, default={}),
    Column("outcome", JSON(none_as_null=True)),
)

# Referenced files are content-addressed, so the runs of a sweep share one copy.
contents = Table(
    "contents",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

files = Table(
    "files",
    metadata,
    _make_run_id_column(),
    Column("name", Text, primary_key=True),
    Column("digest", Text, ForeignKey("contents.digest"), nullable=False, index=True),
)

weights = Table(
    "weights",
    metadata,
    _make_run_id_column(),
    Column("role", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

metrics = Table(
    "metrics",
    metadata,
    _make_run_id_column(),
    Column("name", Text, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("points", LargeBinary, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    _make_run_id_column(),
    Column("kind", Text, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("names", JSON, nullable=False),
    Column("columns", LargeBinary, nullable=False),
)

log = Table(
    "log",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("step", Integer, nullable=False),
    Column("time", Float, nullable=False),
    Column("text", Text, nullable=False),
)

studies = Table(
    "studies",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("created", Float, nullable=False),
    Column("result", JSON, nullable=False),
)

preferences = Table(
    "preferences",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Integer, nullable=False),
)

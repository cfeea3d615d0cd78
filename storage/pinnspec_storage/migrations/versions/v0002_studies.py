"""Adds the results of studies."""

from alembic import op
from sqlalchemy import JSON, Column, Float, ForeignKey, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "studies",
        Column("number", Integer, primary_key=True),
        Column("run", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("kind", Text, nullable=False),
        Column("created", Float, nullable=False),
        Column("result", JSON, nullable=False),
    )

"""A store that SQL can query: labels as rows, one table for what is said about a run, and a count of changes."""

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    Text,
    column,
    or_,
    select,
    text,
)

from steplens.store.migrations import schema2

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.execute("ALTER TABLE runs RENAME COLUMN figured TO tables_revision")
    op.execute("ALTER TABLE runs RENAME COLUMN version TO tables_version")
    op.create_index("ix_runs_running", "runs", ["running"])
    op.create_index("ix_runs_tables_version", "runs", ["tables_version"])
    has_changed = column("tables_revision").is_distinct_from(column("revision"))
    op.create_index("ix_runs_changed", "runs", ["added"], sqlite_where=has_changed, postgresql_where=has_changed)
    op.bulk_insert(op.create_table("changes", Column("total", BigInteger, nullable=False)), [{"total": 0}])
    op.create_table("revoked_links", Column("token", Text, primary_key=True))
    op.execute("DROP TABLE IF EXISTS workings")  # A cache, which is `tuning_cache` now.
    _add_span_hashes()
    _add_trials()
    _add_tokens_and_trash()
    _move_labels_and_annotations()
    _free_report_links()


def _add_trials() -> None:
    op.create_table(
        "trials",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("repeat", Integer, nullable=False),
        *(Column(name, Text, nullable=False, index=True) for name in ("eval", "source")),
        *(Column(name, Text, nullable=False) for name in ("content", "path", "folder", "home", "place", "labels")),
        Column("started", Double),
    )
    op.create_table(
        "readings",
        Column("key", Text, primary_key=True),
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("source", Text, nullable=False, index=True),
        Column("version", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )


def _add_tokens_and_trash() -> None:
    op.create_table(
        "tokens",
        Column("hash", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("name", "role", "cookie_secret")),
        Column("created", Double, nullable=False),
    )
    op.create_table("revoked_tokens", Column("hash", Text, primary_key=True))
    op.create_table("senders", Column("run_id", Text, primary_key=True), Column("name", Text, nullable=False))
    op.create_table(
        "trash",
        Column("deletion", Text, primary_key=True),
        Column("run_id", Text, primary_key=True, index=True),
        Column("title", Text, nullable=False),
        Column("deleted", Double, nullable=False, index=True),
        Column("deleted_by", Text),
        Column("body", LargeBinary, nullable=False),
    )


def _move_labels_and_annotations() -> None:
    given_labels = op.create_table(
        "given_labels",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
    annotations = op.create_table(
        "annotations",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("run_id", "within", "kind", "key", "author")),
        Column("by_model", Boolean, nullable=False),
        Column("value", Double),
        *(Column(name, Text, nullable=False) for name in ("text", "citations", "details")),
        Column("created", Double),
    )
    op.create_index("ix_annotations_run", "annotations", ["run_id", "kind"])
    op.create_index("ix_annotations_kind", "annotations", ["kind", "key"])
    connection, old = op.get_bind(), schema2.runs
    with_either = select(old).where(or_(old.c.labels.is_not(None), old.c.score.is_not(None)))
    runs = connection.execute(with_either).mappings().all()
    op.bulk_insert(given_labels, [row for run in runs for row in schema2.label_rows(run)])
    op.bulk_insert(annotations, [row for run in runs for row in schema2.score_rows(run)])
    for table, convert in ((schema2.notes, schema2.note_row), (schema2.checks, schema2.check_row)):
        op.bulk_insert(annotations, [convert(row) for row in connection.execute(select(table)).mappings()])
        op.drop_table(table.name)
    # Alembic's batch mode would make the table anew, and dropping the old one would delete every run's chunks.
    op.execute("ALTER TABLE runs DROP COLUMN labels")
    op.execute("ALTER TABLE runs DROP COLUMN score")


def _free_report_links() -> None:
    """Let a report's link outlast its first run. It is taken to be about all the runs that were stored before it."""
    connection = op.get_bind()
    with op.batch_alter_table("shares") as shares:
        shares.alter_column("run_id", nullable=True)
    op.create_table(
        "report_runs",
        Column("token", Text, ForeignKey("shares.token", ondelete="CASCADE"), primary_key=True),
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True, index=True),
        Column("quotes", Text),
    )
    list_runs = text(
        "INSERT INTO report_runs (token, run_id) SELECT token, id FROM shares, runs "
        "WHERE token = :token AND (added <= created OR id = run_id)"
    )
    for share in connection.execute(text("SELECT token, settings FROM shares")).mappings().all():
        if schema2.is_report(share):
            connection.execute(list_runs, {"token": share["token"]})
            connection.execute(text("UPDATE shares SET run_id = NULL WHERE token = :token"), {"token": share["token"]})


def _add_span_hashes() -> None:
    op.drop_index("ix_span_logs_prompt", "span_logs")
    op.execute("ALTER TABLE span_logs DROP COLUMN prompt")
    op.execute("ALTER TABLE span_logs DROP COLUMN called")
    op.add_column("span_logs", Column("hashed", Integer, nullable=False, server_default="0"))
    op.add_column("span_logs", Column("sender", Text))
    op.create_table(
        "span_hashes",
        Column("trace_id", Text, primary_key=True),
        Column("body", Text, nullable=False),
        Column("seen", Double, nullable=False, index=True),
        Column("sender", Text),
    )
    op.create_table(
        "span_marks",
        Column("mark", Text, primary_key=True),
        Column("trace_id", Text, ForeignKey("span_hashes.trace_id", ondelete="CASCADE"), primary_key=True, index=True),
    )

"""The tables that hold what users stored. A change here needs a migration, and a new `REVISION`.

Run text goes into text columns only once it is cleaned: PostgreSQL refuses NUL, and both databases refuse
lone surrogates. Times are Unix times.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from steplens.store.indexes import partial_index

REVISION = "3"
VERSION_TABLE = "steplens_version"

metadata = MetaData()


def _run_id(**options: Any) -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, **options)


runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("added", Double, nullable=False, index=True),
    Column("revision", Integer, nullable=False),  # Rises with every change.
    Column("edition", Text, nullable=False),  # Changes when the chunks are replaced rather than added to.
    Column("length", Integer, nullable=False),  # How many chunks there are.
    Column("running", Boolean, nullable=False, index=True),
    Column("seen", Double, nullable=False),  # When its writer last gave a sign of life.
    Column("draft", Text),
    Column("tables_revision", Integer),  # The revision that its rows in `tables` were worked out from,
    Column("tables_version", Text, index=True),  # and with which code and price list.
    Column("from_schema_1", Boolean, index=True),
)
HAS_CHANGED = runs.c.tables_revision.is_distinct_from(runs.c.revision)
partial_index("ix_runs_changed", HAS_CHANGED, runs.c.added)

chunks = Table(
    "chunks",
    metadata,
    _run_id(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),  # A JSON list of records, compressed with zlib.
)

run_prices = Table("run_prices", metadata, _run_id(primary_key=True), Column("setting", Text, nullable=False))

model_prices = Table(
    "model_prices", metadata, Column("model", Text, primary_key=True), Column("setting", Text, nullable=False)
)

# The labels that people gave. They win over the run's own, and an empty value takes one of those off.
given_labels = Table(
    "given_labels",
    metadata,
    _run_id(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# Where each run of an eval or set-up came from, so that its file is known again. The fields are those of `Trial`.
trials = Table(
    "trials",
    metadata,
    _run_id(primary_key=True),
    Column("repeat", Integer, nullable=False),
    Column("eval", Text, nullable=False, index=True),
    Column("source", Text, nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("content", "path", "folder", "home", "place", "labels")),
    Column("started", Double),
)

# What `add` keeps about the files that it has read.
readings = Table(
    "readings",
    metadata,
    Column("key", Text, primary_key=True),
    _run_id(index=True),
    Column("source", Text, nullable=False, index=True),  # A hash of its path.
    Column("version", Text, nullable=False),  # Of the installation that read it.
    Column("body", LargeBinary, nullable=False),  # JSON, compressed with zlib.
)

# What is said about a run. The fields are those of `Annotation`. The run of a check may be in a file only.
annotations = Table(
    "annotations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("within", Text, nullable=False),  # The rest of a sub-agent run's id.
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("by_model", Boolean, nullable=False),
    Column("value", Double),
    Column("text", Text, nullable=False),
    Column("citations", Text, nullable=False),  # As JSON,
    Column("details", Text, nullable=False),  # and so are these.
    Column("created", Double),
    Index("ix_annotations_run", "run_id", "kind"),
    Index("ix_annotations_kind", "kind", "key"),
)

shares = Table(
    "shares",
    metadata,
    Column("token", Text, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), index=True),  # A report has none.
    Column("created", Double, nullable=False),
    Column("expires", Double),
    Column("settings", Text, nullable=False),
    Column("snapshot", LargeBinary, nullable=False),
)

# The tokens of revoked links, so that restoring a backup doesn't make them work again.
revoked_links = Table("revoked_links", metadata, Column("token", Text, primary_key=True))

# The runs of each shared report. Its link lasts as long as one of them does.
report_runs = Table(
    "report_runs",
    metadata,
    Column("token", Text, ForeignKey("shares.token", ondelete="CASCADE"), primary_key=True),
    _run_id(primary_key=True, index=True),
    Column("quotes", Text),  # As JSON, the passages of the page that quote the run. Schema 2 didn't keep them.
)

# What models replied when they were asked again. Their run may be in a file only.
replies = Table(
    "replies",
    metadata,
    Column("key", Text, primary_key=True),  # A hash of the model and the request.
    Column("run_id", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

# Named tokens. The fields are those of `NamedToken`.
tokens = Table(
    "tokens",
    metadata,
    Column("hash", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("name", "role", "cookie_secret")),
    Column("created", Double, nullable=False),
)

# A table of their own, so that restoring a backup doesn't make them work again.
revoked_tokens = Table("revoked_tokens", metadata, Column("hash", Text, primary_key=True))

# The name of the recorder's token that began a run. It is written before the run is.
senders = Table("senders", metadata, Column("run_id", Text, primary_key=True), Column("name", Text, nullable=False))

# Deleted runs. Those that were deleted together have the same `deletion`.
trash = Table(
    "trash",
    metadata,
    Column("deletion", Text, primary_key=True),
    Column("run_id", Text, primary_key=True, index=True),
    Column("title", Text, nullable=False),
    Column("deleted", Double, nullable=False, index=True),
    Column("deleted_by", Text),
    Column("body", LargeBinary, nullable=False),  # The run's rows by table, as JSON, compressed with zlib.
)

# One row, which counts the transactions that changed anything that a page may show.
changes = Table("changes", metadata, Column("total", BigInteger, nullable=False))

settings = Table(
    "settings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# Spans that came over OTLP, kept for a day so that late ones can join them.
span_logs = Table(
    "span_logs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("length", Integer, nullable=False),  # How many chunks there are.
    Column("built", Integer, nullable=False),  # How many of them its runs were built from.
    Column("pending", Boolean, nullable=False, index=True),  # Its runs are behind, or running.
    Column("seen", Double, nullable=False, index=True),  # When its last span came.
    Column("runs", Text, nullable=False),  # As JSON.
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), index=True),  # If there is just one.
    Column("hashed", Integer, nullable=False, server_default="0"),  # How many chunks its hashes must cover.
    Column("sender", Text),  # The name of the recorder's token that began it.
)

span_chunks = Table(
    "span_chunks",
    metadata,
    Column("log_id", Text, ForeignKey("span_logs.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
)

span_traces = Table(
    "span_traces",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("log_id", Text, ForeignKey("span_logs.id", ondelete="CASCADE"), nullable=False, index=True),
)

span_hashes = Table(
    "span_hashes",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("body", Text, nullable=False),  # As JSON.
    Column("seen", Double, nullable=False, index=True),
    Column("sender", Text),  # That of its log.
)

span_marks = Table(
    "span_marks",
    metadata,
    Column("mark", Text, primary_key=True),
    Column("trace_id", Text, ForeignKey("span_hashes.trace_id", ondelete="CASCADE"), primary_key=True, index=True),
)

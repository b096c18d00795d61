"""Where runs are kept, with their labels, scores, notes and share links: SQLite in a folder, or PostgreSQL."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from steplens.model import Run
from steplens.model.ids import child_id
from steplens.store.adding import RunAdder
from steplens.store.annotations import StoredAnnotations
from steplens.store.answers import StoredAnswers
from steplens.store.checks import StoredChecks
from steplens.store.database import Database, StoreError
from steplens.store.evals import StoredEvals
from steplens.store.labels import StoredLabels
from steplens.store.notes import Note, StoredNotes
from steplens.store.policy_trials import StoredPolicyTrials
from steplens.store.prices import StoredPrices
from steplens.store.queries import RunQueries
from steplens.store.readings import StoredReadings
from steplens.store.refresh import DerivedTables
from steplens.store.runs import LOST_AFTER, OutOfOrder, StoredRuns, UnknownRun
from steplens.store.scores import StoredScores
from steplens.store.search import TextSearch
from steplens.store.selection import Selection
from steplens.store.senders import RunSenders
from steplens.store.serving import ServerAddress
from steplens.store.settings import StoredSettings
from steplens.store.shares import Share, ShareLinks
from steplens.store.span_hashes import SpanHashes
from steplens.store.spans import SpanLogs
from steplens.store.tokens import StoredTokens
from steplens.store.trash import Trash
from steplens.store.uploads import Uploads
from steplens.workers import Workers

if TYPE_CHECKING:
    from steplens.store.reasons import StoredReasons

__all__ = [
    "LOST_AFTER",
    "Note",
    "OutOfOrder",
    "Selection",
    "Share",
    "Store",
    "StoreError",
    "UnknownRun",
    "child_id",
    "open_tables",
]


class Store:
    """The parts of a store, over one database.

    Any number of threads and processes may use one store at once. Each write is whole or absent.
    """

    def __init__(
        self, where: str | os.PathLike[str] | None = None, *, readonly: bool = False, timeout: float = 30
    ) -> None:
        """The arguments are those of `Database`."""
        self.db = db = Database(where, readonly=readonly, timeout=timeout)
        self.settings = StoredSettings(db)
        self.server = ServerAddress(db, self.settings)
        self.tokens = StoredTokens(db)
        self.senders = RunSenders(db)
        self.prices = StoredPrices(db)
        self.uploads = Uploads(db)
        self.runs = StoredRuns(db, self.prices, self.uploads)
        self.trash = Trash(db, self.runs, self.uploads)
        self.adding = RunAdder(db, self.runs, self.prices)
        self.readings = StoredReadings(db, self.runs)
        self.spans = SpanLogs(db, self.runs)
        self.span_hashes = SpanHashes(db)
        self.annotations = StoredAnnotations(db)
        self.labels = StoredLabels(db, self.runs)
        self.scores = StoredScores(db, self.runs, self.annotations)
        self.notes = StoredNotes(db, self.runs, self.annotations)
        self.checks = StoredChecks(db, self.annotations)
        self.policy_trials = StoredPolicyTrials(db, self.annotations, self.labels)
        self.answers = StoredAnswers(db, self.runs, self.annotations, self.labels, self.scores)
        self.shares = ShareLinks(db, self.runs)
        self.tables = DerivedTables(db, self.runs)
        self.evals = StoredEvals(db, self.tables)
        self.search = TextSearch(db, self.runs, self.tables)
        self.query = RunQueries(db, self.tables, self.search)

    @property
    def reasons(self) -> "StoredReasons":
        return self.query.reasons

    def get(self, run_id: str) -> Run:
        return self.runs.get(run_id)

    def add(self, run: Run) -> str:
        """Store a run, and give its id. One that is already there takes on the newer reading."""
        return self.adding.add_all([run])[0]

    def __contains__(self, run_id: str) -> bool:
        return run_id in self.runs

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_tables(where: str | os.PathLike[str] | None, workers: Workers, progress: Callable[[str], None]) -> Store:
    """The store for reading, with its tables up to date."""
    store = Store(where, readonly=True)
    store.tables.refresh(workers, lambda done, due: progress(f"Updating the store's tables: {done:,} of {due:,} runs"))
    return store

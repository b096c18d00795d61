"""Which recorder's token began each run, so that it can go on with its own runs and with no others."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, select, union

from steplens.errors import InputError
from steplens.store.database import Database
from steplens.store.schema import runs, senders, trash


class NotAllowedError(InputError):
    """The caller's role doesn't allow this."""


class RunSenders:
    """A run belongs to a token's name, so a new token of that name goes on where a revoked one stopped."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def check(self, run_id: str, name: str, *, claim: bool) -> None:
        """Refuse a run that is another's. With `claim`, an id that is free becomes this sender's."""
        with self._db.reading() as connection:
            is_free = self._free(connection, [run_id], name)
        if is_free and claim:
            with self._db.writing(counted=False) as connection:
                self.claim(connection, [run_id], name)

    def claim(self, connection: Connection, run_ids: Sequence[str], name: str) -> None:
        """Refuse runs that are another's, and make free ids this sender's. Call it before they are written."""
        if free := self._free(connection, run_ids, name):
            rows = [{"run_id": run_id, "name": name} for run_id in free]
            connection.execute(self._db.insert(senders).on_conflict_do_nothing(), rows)
            self._free(connection, free, name)  # Another sender may have come first.

    def release(self, connection: Connection, run_ids: Sequence[str]) -> None:
        """For ids under which an editor adds new runs: to have claimed such an id gives no right to the run."""
        connection.execute(delete(senders).where(self._db.among(senders.c.run_id, run_ids)))

    def _free(self, connection: Connection, run_ids: Sequence[str], name: str) -> list[str]:
        """The ids that nobody has. All the others must be this sender's."""
        taken = union(*(select(key).where(self._db.among(key, run_ids)) for key in (runs.c.id, trash.c.run_id)))
        owners: dict[str, str | None] = dict.fromkeys(connection.scalars(taken))
        for row in connection.execute(select(senders).where(self._db.among(senders.c.run_id, run_ids))):
            owners[row.run_id] = row.name
        if others := [run_id for run_id, owner in owners.items() if owner != name]:
            raise NotAllowedError(f"A recorder's token can change only its own runs, and {min(others)} is not one.")
        return sorted(set(run_ids) - owners.keys())

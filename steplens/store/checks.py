"""Replies of models that were asked again, and the results of checking a policy with them."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import select

from steplens.model import Json
from steplens.sets.answers import Citation
from steplens.store.annotations import Annotation, StoredAnnotations, annotation_id
from steplens.store.database import Database
from steplens.store.schema import replies

if TYPE_CHECKING:
    from steplens.verification.results import Check


class StoredChecks:
    """Keeps the results of checks, and the replies that they paid for."""

    def __init__(self, db: Database, annotations: StoredAnnotations) -> None:
        self._db = db
        self._annotations = annotations

    def reply(self, key: str) -> Json:
        with self._db.reading() as connection:
            return json.loads(connection.scalar(select(replies.c.body).filter_by(key=key)) or "null")

    def add_reply(self, key: str, run_id: str, reply: Json) -> None:
        row = {"key": key, "run_id": run_id.partition(".")[0], "body": json.dumps(reply)}
        with self._db.writing(counted=False) as connection:
            connection.execute(self._db.insert(replies).on_conflict_do_nothing(), row)

    def add(self, run_ids: Sequence[str], check: "Check") -> None:
        """Each run keeps the result, with its own steps alone. It replaces one of the same policy and model."""
        now, annotations = time.time(), []
        for run_id in dict.fromkeys(run_ids):
            own = replace(check, differing=tuple(step for step in check.differing if step.id == run_id))
            annotation = Annotation(
                id=annotation_id("check", run_id, check.policy, check.model),
                run_id=run_id,
                kind="check",
                key=check.policy,
                author=check.model,
                by_model=True,
                citations=tuple(Citation(step.step) for step in own.differing),
                details=own.as_json(),
                created=now,
            )
            annotations.append(annotation)
        with self._db.writing() as connection:
            self._annotations.write(connection, annotations)

    def of(self, run_ids: Sequence[str]) -> list["Check"]:
        """Those that these runs took part in, newest first, each with the steps of these runs."""
        if not (annotations := self._annotations.of("check", run_ids)):
            return []
        from steplens.verification.results import Check

        found: dict[float | None, Check] = {}
        for annotation in annotations:
            own = Check.from_json(annotation.details)
            earlier = found[annotation.created].differing if annotation.created in found else ()
            found[annotation.created] = replace(own, differing=(*earlier, *own.differing))
        return list(reversed(found.values()))

"""The scores that people give to stored runs. They live beside a run, and win over its source's."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, select, update

from steplens.model import Score
from steplens.model.grading import STATED, Grade
from steplens.sets.scores import checked_score
from steplens.store import totals
from steplens.store.annotations import Annotation, StoredAnnotations, annotation_id
from steplens.store.database import Database
from steplens.store.runs import StoredRuns
from steplens.store.tables import figures
from steplens.text import one_line

_SET_FIGURES = update(figures).where(figures.c.run_id == bindparam("run"))


class StoredScores:
    """Sets and removes scores. A score's author is its rule, such as "a person"."""

    def __init__(self, db: Database, runs: StoredRuns, annotations: StoredAnnotations) -> None:
        self._db = db
        self._runs = runs
        self._annotations = annotations

    def set(self, scores: Mapping[str, Score | None]) -> None:
        """Set scores by run id. None brings back the source's own, if it has one. A run that is gone is left out."""
        with self._db.writing() as connection:
            run_ids = self._runs.lock(connection, list(scores))
            given = [_annotation(run_id, score) for run_id in run_ids if (score := scores[run_id])]
            taken_back = [run_id for run_id in run_ids if scores[run_id] is None]
            self._annotations.remove(connection, [annotation_id("score", run_id) for run_id in taken_back])
            self._runs.touch(connection, taken_back, tables_updated=False)
            if given:
                self._annotations.write(connection, given)
                self._runs.touch(connection, [score.run_id for score in given], tables_updated=True)
                rows = [{"run": s.run_id, "score": s.value, "score_rule": one_line(s.author, 200)} for s in given]
                with totals.changing(connection, [score.run_id for score in given]):
                    connection.execute(_SET_FIGURES, rows)

    def write_where_unscored(self, connection: Connection, scores: Mapping[str, Score | None], question: str) -> None:
        """Set or take back the scores that a question gives, as a part of the caller's transaction.

        A run that has any other score keeps it, also if its source gives it one later.
        """
        run_ids = self._runs.lock(connection, list(scores))
        earlier = self._annotations.read(connection, "score", run_ids)
        others = {own.run_id for own in earlier if own.key != question}
        free = [run_id for run_id in run_ids if run_id not in others]
        given = [
            replace(_annotation(run_id, score), key=question, by_model=True)
            for run_id in free
            if (score := scores[run_id])
        ]
        self._annotations.remove(connection, [annotation_id("score", run_id) for run_id in free])
        self._annotations.write(connection, given)
        self._runs.touch(connection, list({own.run_id for own in (*earlier, *given)} - others), tables_updated=False)

    def grade(self, run_ids: Sequence[str], grade: Grade) -> None:
        """Grade these runs' answers that way from now on. A score from the source, a sheet or a person stays."""
        stated_otherwise = [score.rule for name, score in STATED.items() if name != grade]
        query = select(figures.c.run_id).where(figures.c.score_rule.in_(stated_otherwise))
        with self._db.reading() as connection:
            changed = connection.scalars(query.where(self._db.among(figures.c.run_id, run_ids))).all()
        if changed:
            self.set(dict.fromkeys(changed, STATED[grade]))


def _annotation(run_id: str, score: Score) -> Annotation:
    return Annotation(
        id=annotation_id("score", run_id),
        run_id=run_id,
        kind="score",
        author=score.rule,
        value=checked_score(score.value),
        created=time.time(),
    )

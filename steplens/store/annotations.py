"""What is said about a run, with who said it and the steps that it cites: notes, scores, checks, answers, trials."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Insert, Row, delete, exists, or_, select

from steplens.model import Json
from steplens.sets.answers import Citation
from steplens.store.database import Database
from steplens.store.schema import annotations
from steplens.text import clean

AnnotationKind = Literal["note", "score", "check", "answer", "trial"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    id: str
    """Writing an annotation replaces the one that has its id. See `annotation_id`."""
    run_id: str
    """It may be a sub-agent's."""
    kind: AnnotationKind
    key: str = ""
    """What it is about, where its kind leaves that open: a check's policy, or the name of a question."""
    author: str
    """A person, the file that a person gave, or a model's name."""
    by_model: bool = False
    value: float | None = None
    text: str = ""
    citations: tuple[Citation, ...] = ()
    details: Json = None
    """Whatever else its kind keeps."""
    created: float | None
    """A Unix time. Schema 2 kept none for a score."""


def annotation_id(kind: AnnotationKind, run_id: str, key: str = "", model: str = "") -> str:
    """The id for a kind of which a run has one, or one for each key and model."""
    return hashlib.sha256(json.dumps([kind, run_id, clean(key), clean(model)]).encode()).hexdigest()[:32]


class StoredAnnotations:
    """Reads and writes annotations of any kind. A write is part of the caller's transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, kind: AnnotationKind, run_ids: Iterable[str], key: str | None = None) -> list[Annotation]:
        """Those on exactly these runs, oldest first. A sub-agent's run has its own."""
        with self._db.reading() as connection:
            return self.read(connection, kind, run_ids, key)

    def read(
        self, connection: Connection, kind: AnnotationKind, run_ids: Iterable[str], key: str | None = None
    ) -> list[Annotation]:
        """`of`, as a part of the caller's transaction."""
        wanted = set(run_ids)
        tops = list({run_id.partition(".")[0] for run_id in wanted})
        query = select(annotations).where(annotations.c.kind == kind, self._db.among(annotations.c.run_id, tops))
        if key is not None:
            query = query.where(annotations.c.key == clean(key))
        rows = connection.execute(query.order_by(annotations.c.created, annotations.c.run_id))
        return [_from_row(row) for row in rows if row.run_id + row.within in wanted]

    def has(self, kind: AnnotationKind) -> bool:
        with self._db.reading() as connection:
            return bool(connection.scalar(select(exists().where(annotations.c.kind == kind))))

    def run_ids(self, kind: AnnotationKind, key: str | None = None) -> list[str]:
        """The runs that have any of this kind."""
        query = select(annotations.c.run_id + annotations.c.within).where(annotations.c.kind == kind).distinct()
        if key is not None:
            query = query.where(annotations.c.key == key)
        with self._db.reading() as connection:
            return list(connection.scalars(query))

    def write(self, connection: Connection, many: Sequence[Annotation]) -> None:
        if many:
            connection.execute(self.upsert(only_newer=False), list(map(_as_row, many)))

    def remove(self, connection: Connection, ids: Sequence[str]) -> None:
        connection.execute(delete(annotations).where(self._db.among(annotations.c.id, ids)))

    def upsert(self, *, only_newer: bool) -> Insert:
        """An INSERT that replaces the row with the same id, or only one that was written earlier."""
        insert, created = self._db.insert(annotations), annotations.c.created
        is_newer = or_(created < insert.excluded.created, created.is_(None) & insert.excluded.created.is_not(None))
        fields = {column.name: column for column in insert.excluded}
        return insert.on_conflict_do_update(index_elements=["id"], set_=fields, where=is_newer if only_newer else None)


def _as_row(annotation: Annotation) -> dict[str, Any]:
    top, dot, rest = annotation.run_id.partition(".")
    return {
        "id": annotation.id,
        "run_id": top,
        "within": dot + rest,
        "kind": annotation.kind,
        "key": clean(annotation.key),
        "author": clean(annotation.author),
        "by_model": annotation.by_model,
        "value": annotation.value,
        "text": clean(annotation.text),
        "citations": json.dumps([citation._asdict() for citation in annotation.citations]),
        "details": json.dumps(annotation.details),
        "created": annotation.created,
    }


def _from_row(row: Row[Any]) -> Annotation:
    fields = row._asdict()
    fields["run_id"] += fields.pop("within")
    fields["citations"] = tuple(Citation(**citation) for citation in json.loads(row.citations))
    fields["details"] = json.loads(row.details)
    return Annotation(**fields)

"""When the derived tables are filled again, and what is said if they can't be."""

import ast
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from steplens import version
from steplens.model import Score
from steplens.store import Store, StoreError, refresh
from tests.store.runs import ID, append, small

PACKAGE = Path(version.__file__).parent


def outdate(store):
    """As an upgrade does."""
    with store.db.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET tables_version = NULL")
        connection.exec_driver_sql("DELETE FROM figures")
        connection.exec_driver_sql("DELETE FROM totals")


def test_every_change_that_a_page_shows_is_counted_and_nothing_else(store, where):
    other, run_id = Store(where), store.add(small())
    for change in (
        lambda: store.labels.set([run_id], {"team": "a"}),
        lambda: store.scores.set({run_id: Score(1, "a person")}),
        lambda: store.notes.add(run_id, 1, "", "A note."),
        lambda: store.runs.rename(run_id, "Pears"),
        lambda: store.runs.delete(run_id),
        lambda: append(store, 1),
    ):
        before = other.db.changes()
        change()
        assert other.db.changes() > before
    store.tables.refresh()
    before = other.db.changes()
    store.runs.heartbeat(ID)
    store.query.rows()
    assert other.db.changes() == before


def test_the_version_follows_the_code_that_fills_the_tables_and_not_its_comments(tmp_path):
    package = Path(shutil.copytree(PACKAGE, tmp_path / "steplens", ignore=shutil.ignore_patterns("*.pyc", "*.js")))

    def version_after(name, addition):
        with (package / name).open("a") as file:
            file.write(addition)
        return version.version_of(package, version._FOR_TABLES)

    first = version.tables_version()
    assert version_after("text.py", '\n# A comment.\n"""A docstring."""\n') == first
    assert version_after("cli/store.py", "LIMIT = 1\n") == first
    versions = [version_after(name, 'MARK = "#"\n') for name in ("text.py", "store/text.py", "sets/rows.py")]
    assert len({first, *versions}) == 4


@pytest.mark.slow
def test_leaving_out_comments_drops_no_code():
    def code(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                node.body = [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
        return tree

    for path in PACKAGE.rglob("*.py"):
        source = path.read_text("utf-8")
        kept = "".join(version.without_comments(source).split())
        for node in ast.walk(code(source)):
            if isinstance(node, ast.Name):
                assert node.id in kept, path
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
                assert node.value in kept, path


def test_a_new_version_fills_the_tables_again(store, where, monkeypatch):
    store.add(small())
    assert Store(where).tables.stamp().behind == 0
    monkeypatch.setattr(refresh, "tables_version", lambda: "next")
    upgraded = Store(where)
    assert upgraded.tables.stamp().behind == 1
    assert (upgraded.query.count(), upgraded.tables.stamp().behind) == (1, 0)


@pytest.mark.slow
def test_list_fails_on_a_full_disk_and_is_whole_afterwards(store_folder, cli):
    with Store() as store:
        store.adding.add_all(small(f"Task {number}") for number in range(60))
        outdate(store)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))"
    program = f"{limit}; from steplens.cli import main; main(['list'])"
    result = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "need an update for 60 runs" in result.stderr
    assert cli("list").stdout.count("Task ") == 60


@pytest.mark.parametrize("longest_wait", [None, 60])
def test_another_writer_gives_an_error_and_no_short_list(store_folder, longest_wait):
    store = Store(timeout=0.01)
    store.adding.add_all([small("one"), small("two")])
    outdate(store)
    store.tables.longest_wait = longest_wait
    with closing(sqlite3.connect(store_folder / "steplens.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match=r"locked.*update for 2 runs"):
            store.query.rows()
    assert len(store.query.rows()) == 2

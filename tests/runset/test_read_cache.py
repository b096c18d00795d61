"""Adding again reads only what has changed, and comes to the same as reading everything."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import func, select

from steplens import stamps
from steplens.cli import main
from steplens.loaders.discovery import batches, reading
from steplens.runset.adding import Intake
from steplens.store import Selection, Store, adding, readings, schema
from tests.cli.test_imports import HEAVY_LIBRARIES, imported_by
from tests.loaders.formats import test_claude_code as claude
from tests.loaders.formats import test_codex as codex
from tests.store.conftest import postgres, postgres_url, where  # noqa: F401
from tests.support.evals import trial, write_folder, write_lines
from tests.support.plugins import install

TICK = stamps._TICK


@pytest.fixture(autouse=True)
def no_file_is_too_fresh(monkeypatch):
    monkeypatch.setattr(stamps, "_TICK", 0)


class Twins:
    """Two stores that are given the same. One forgets what it has read before each `add`."""

    def __init__(self, folder, monkeypatch):
        self.ours, self.forgetful = str(folder / "ours"), str(folder / "forgetful")
        self._read = []
        read_file = reading.read_file
        monkeypatch.setattr(reading, "read_file", lambda source: self._read.append(source.path) or read_file(source))

    def add(self, *arguments):
        """Checks that they agree, and gives the paths that were read for ours."""
        if "://" in self.forgetful or Path(self.forgetful).exists():
            with Store(self.forgetful) as store, store.db.writing() as connection:
                connection.execute(schema.readings.delete())
        expected = self._outcome(self.forgetful, arguments)
        self._read.clear()
        assert self._outcome(self.ours, arguments) == expected
        return set(self._read)

    def each(self, change):
        for place in (self.ours, self.forgetful):
            with Store(place) as store:
                change(store)

    def runs(self):
        return list(contents(self.ours)[0].values())

    def _outcome(self, place, arguments):
        words = ["add", *map(str, arguments), "--workers", "1", "--store", place]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        said = [line for line in result.stderr.splitlines() if not line.startswith("No dashboard")]
        return result.exit_code, result.stdout, said, contents(place)


def contents(place):
    with Store(place, readonly=True) as store:
        store.tables.refresh()
        return {run_id: store.get(run_id) for run_id in store.query.ids(Selection())}, sorted(store.evals.trials())


def replies(runs):
    return {action.output for run in runs for member in run.family() for action in member.actions}


@pytest.fixture
def twins(tmp_path, monkeypatch):
    return Twins(tmp_path, monkeypatch)


@pytest.fixture
def folder(tmp_path, twins):
    """Three runs, which have been added."""
    made = write_folder(tmp_path / "runs", [trial(task, "It is Seven", expected="Seven") for task in range(3)])
    assert twins.add(made) == ALL
    return made


ALL = {"t0.json", "t1.json", "t2.json"}


def session_id(number):
    return f"{number:08}-2222-4333-8444-555555555555"


def transcript(number, turns=1, of=None):
    """Of Claude Code. `of` is a session whose messages it starts with."""
    lines, parent = [], None
    for turn in range(turns):
        owner = number if of is None or turn else of
        asked, told = (f"{owner:08}-0000-4000-8000-{2 * turn + half:012}" for half in (0, 1))
        more = {"sessionId": session_id(number), "timestamp": f"2026-03-01T09:{turn:02}:{owner:02}Z"}
        lines.append(claude.user(asked, f"Count shelf {owner}.{turn}", parentUuid=parent, **more))
        lines.append(claude.reply(told, told, "Seven", parentUuid=asked, **more))
        parent = told
    return lines


def write_transcript(folder, number, turns=1, of=None):
    return write_lines(folder / f"{session_id(number)}.jsonl", transcript(number, turns, of)).name


def write_sub_agent(folder, number, answer):
    more = {"isSidechain": True, "sessionId": session_id(number)}
    lines = [claude.user("s1", "Look", **more), claude.reply("s2", "s2", answer, **more)]
    write_lines(folder / session_id(number) / "subagents" / "agent-a.jsonl", lines)


def rewrite_in_disguise(file, old, new):
    """With the same size, inode and time of modification."""
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_unchanged_files_are_not_read_on_either_database(tmp_path, twins, where):  # noqa: F811
    twins.ours = where
    folder = write_folder(tmp_path / "runs", map(trial, range(3)))
    assert twins.add(folder, "--json") == ALL
    assert twins.add(folder, "--json") == twins.add(folder) == set()
    write_folder(folder, [trial(3)])
    assert twins.add(folder) == {"t3.json"}
    assert twins.add(folder) == set()


def test_a_lone_file_is_not_read_again(tmp_path, twins):
    file = write_lines(tmp_path / "run.json", [trial(1)])
    assert (twins.add(file), twins.add(file)) == ({""}, set())
    rewrite_in_disguise(file, b"Done", b"Gone")
    assert twins.add(file) == {""}


def test_a_file_that_was_rewritten_in_disguise_is_read(folder, twins):
    rewrite_in_disguise(folder / "t1.json", b"is Seven", b"is Eight")
    assert "t1.json" in twins.add(folder)
    assert "It is Eight" in replies(twins.runs())


def test_a_file_is_not_trusted_within_a_tick_of_its_last_change(tmp_path, twins, monkeypatch):
    monkeypatch.setattr(stamps, "_TICK", 3600 * 10**9)
    folder = write_folder(tmp_path / "runs", map(trial, range(3)))
    assert twins.add(folder) == twins.add(folder) == ALL


def test_whole_seconds_make_for_a_long_tick(tmp_path):
    (file := tmp_path / "run.json").write_text("{}")
    os.utime(file, (time.time() // 1 - 1,) * 2)
    assert stamps.stamp_of(str(file)) is None


def test_only_the_transcript_that_grew_or_is_new_is_read(tmp_path, twins):
    project = tmp_path / "project"
    names = [write_transcript(project, number) for number in range(3)]
    twins.add(project)
    write_transcript(project, 1, turns=3)
    assert twins.add(project) == {names[1]}
    new = write_transcript(project, 3)
    assert (twins.add(project), twins.add(project), len(twins.runs())) == ({new}, set(), 4)


def test_a_folder_that_lost_old_transcripts_is_the_same_eval(tmp_path, twins):
    project = tmp_path / "project"
    names = [write_transcript(project, number) for number in range(3)]
    twins.add(project)
    (project / names[0]).unlink()
    write_transcript(project, 3)
    twins.add(project)
    with Store(twins.ours) as store:
        assert [(own.name, own.runs) for own in store.evals.all()] == [("project", 4)]


def test_a_transcript_is_read_when_its_sub_agent_changes(tmp_path, twins):
    project = tmp_path / "project"
    names = [write_transcript(project, number) for number in range(2)]
    twins.add(project, "--eval", "work")
    for answer in ("Nine", "Four"):
        write_sub_agent(project, 1, answer)
        assert twins.add(project, "--eval", "work") == {names[1]}
        assert answer in replies(twins.runs())


def test_a_session_that_went_on_within_its_last_step_is_the_same_run(tmp_path, twins):
    project, more = tmp_path / "project", {"sessionId": session_id(1)}
    write_transcript(project, 0)
    lines = [*transcript(1), claude.reply("c", "c", claude.call("a"), **more)]
    file = write_lines(project / f"{session_id(1)}.jsonl", lines)
    twins.add(project)
    write_lines(file, [*lines, claude.result("r", "a", "912 jars", **more)])
    assert twins.add(project) == {file.name}
    write_sub_agent(project, 1, "Nine")
    assert twins.add(project) == {file.name}
    runs = twins.runs()
    assert (len(runs), "Nine" in replies(runs)) == (2, True)
    assert "912 jars" in {run.actions[-1].observation for run in runs}


def test_a_fork_is_read_when_its_parent_turns_up(tmp_path, twins):
    project = tmp_path / "project"
    write_transcript(project, 0)
    fork = write_transcript(project, 2, turns=2, of=1)
    twins.add(project, "--eval", "work")
    parent = write_transcript(project, 1)
    assert twins.add(project, "--eval", "work") == {parent, fork}


def test_a_rollout_is_read_when_its_sub_agent_turns_up_outside_the_folder(tmp_path, twins):
    day = tmp_path / "2026/02/28"
    spawning = [*codex.OPENING, codex.call("a", "spawn_agent"), codex.output("a", "{}"), codex.count(100, 100)]
    parent = write_lines(day / f"rollout-2026-02-28T23-59-00-{codex.PARENT}.jsonl", spawning)
    write_lines(day / f"rollout-2026-02-28T08-00-00-{session_id(1)}.jsonl", [codex.meta("1"), *codex.ROLLOUT[1:]])
    assert (len(twins.add(day, "--eval", "day")), twins.add(day, "--eval", "day")) == (2, set())
    child = [codex.meta(codex.CHILD, parent_thread_id=codex.PARENT), codex.turn("6000"), *codex.OWN]
    write_lines(tmp_path / f"2026/03/01/rollout-2026-03-01T00-01-00-{codex.CHILD}.jsonl", child)
    assert twins.add(day, "--eval", "day") == {parent.name}


def test_a_changed_report_above_the_folder_scores_its_runs_anew(tmp_path, twins):
    task = write_folder(tmp_path / "eval" / "t1", [trial(1)])
    for resolved, score in ((["t1"], 1), (["t9"], 0)):
        (tmp_path / "eval" / "report.json").write_text(json.dumps({"resolved_ids": resolved, "submitted_ids": ["t1"]}))
        assert (twins.add(task), twins.add(task)) == ({"t1.json"}, set())
        assert [run.score.value for run in twins.runs()] == [score]


def test_a_sheet_scores_runs_that_are_not_read(folder, twins):
    for score in (0, 1):
        (folder / "scores.csv").write_text(f"task,score\nt1,{score}\nt7,1\n")
        assert twins.add(folder) == set()
        assert [run.score.value for run in twins.runs() if run.task_id == "t1"] == [score]


def test_what_was_left_out_is_tried_and_named_again(folder, twins):
    (folder / "broken.json").write_text('{"messages": [')
    assert twins.add(folder) == twins.add(folder) == {"broken.json"}


def test_a_run_is_still_one_without_steps_beside_runs_that_are_not_read(folder, twins):
    write_folder(folder, [{"task_id": "t3", "expected": "Seven", "messages": []}])
    assert twins.add(folder) == {"t3.json"}
    assert (twins.add(folder), len(twins.runs())) == (set(), 4)


@pytest.mark.parametrize(
    "remove", [lambda store, ids: store.trash.put(ids), lambda store, ids: store.runs.delete(*ids)]
)
def test_a_deleted_run_leaves_nothing_and_is_added_again(folder, twins, remove):
    ids = [run.id for run in twins.runs() if run.task_id == "t1"]
    twins.each(lambda store: remove(store, ids))
    assert twins.add(folder) == {"t1.json"}
    with Store(twins.ours) as store:
        remove(store, store.query.ids(Selection()))
        with store.db.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(schema.readings)) == 0


def test_a_run_that_is_deleted_while_the_files_are_looked_at_is_added_again(folder, twins, monkeypatch):
    write = Intake.write

    def after_a_deletion(intake, store, **options):
        store.runs.delete(min(store.query.ids(Selection())))
        write(intake, store, **options)

    monkeypatch.setattr(Intake, "write", after_a_deletion)
    twins.add(folder)
    assert len(twins.runs()) == 3


@pytest.mark.parametrize("table", [schema.chunks, schema.readings], ids=lambda table: table.name)
def test_damage_is_mended(folder, twins, table):
    with Store(twins.ours) as store, store.db.writing() as connection:
        connection.execute(table.update().values(body=b"damaged"))
    assert (twins.add(folder), twins.add(folder)) == (ALL, set())


@pytest.mark.parametrize("options", [("--label", "try=2"), ("--eval", "other"), ("--grade", "exact")])
def test_other_options_have_their_effect(folder, twins, options):
    before = twins.runs()
    twins.add(folder, *options)
    assert twins.runs() != before
    assert twins.add(folder, *options) == set()
    twins.add(folder)


def test_a_moved_folder_is_read_once(folder, twins, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    moved = shutil.move(folder, tmp_path / "elsewhere")
    assert (twins.add(moved), twins.add(moved), len(twins.runs())) == (ALL, set(), 3)


def test_a_path_through_a_link_is_not_taken_for_its_namesake(folder, twins, tmp_path):
    write_folder(tmp_path / "far" / "runs", [trial(8)])
    (tmp_path / "far" / "inner").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "far" / "inner")
    assert twins.add(tmp_path / "link" / ".." / "runs") == {"t8.json"}


def test_a_copy_of_the_store_reads_once(folder, twins, tmp_path, cli):
    cli("copy-store", twins.ours, tmp_path / "copy")
    twins.ours = str(tmp_path / "copy")
    assert (twins.add(folder), twins.add(folder)) == (ALL, set())


def test_another_installation_reads_everything(folder, twins, monkeypatch):
    monkeypatch.setattr(readings, "installation_stamp", lambda: "newer")
    assert twins.add(folder) == ALL


def test_the_installation_changes_with_a_module_or_a_package(tmp_path, monkeypatch):
    (loader := tmp_path / "steplens" / "loaders" / "chat.py").parent.mkdir(parents=True)
    loader.write_text("LIMIT = 1")
    monkeypatch.setattr(stamps, "__file__", str(tmp_path / "steplens" / "stamps.py"))
    stamp = stamps.installation_stamp.__wrapped__
    seen = [stamp(), stamp()]
    loader.write_text("LIMIT = 10")
    seen.append(stamp())
    install(tmp_path, monkeypatch, "library", "", "")
    assert seen[0] == seen[1] != seen[2] != stamp()


def test_nothing_is_remembered_beside_a_third_partys_loader(tmp_path, twins, monkeypatch):
    folder = write_folder(tmp_path / "runs", map(trial, range(3)))
    reading.formats.plugins()  # So that the other tests don't get it.
    install(tmp_path, monkeypatch, "own_loader", "", "[steplens.loaders]\nown = own_loader\n")
    assert twins.add(folder) == twins.add(folder) == ALL


def write_zip(file, records):
    with zipfile.ZipFile(file, "w") as archive:
        for record in records:
            archive.writestr(f"{record['task_id']}.json", json.dumps(record))


def test_only_the_archive_that_changed_is_read(folder, twins):
    write_zip(folder / "a.zip", [trial(5), trial(6)])
    write_zip(folder / "b.zip", [trial(7)])
    assert twins.add(folder) == {"a.zip/t5.json", "a.zip/t6.json", "b.zip/t7.json"}
    write_zip(folder / "b.zip", [trial(7), trial(8)])
    assert (twins.add(folder), twins.add(folder)) == ({"b.zip/t7.json", "b.zip/t8.json"}, set())


def test_a_damaged_archive_is_named_each_time(folder, twins):
    write_zip(folder / "a.zip", [trial(5), trial(6)])
    (folder / "a.zip").write_bytes((folder / "a.zip").read_bytes()[:-30])
    assert twins.add(folder) == twins.add(folder) == {"a.zip/t5.json", "a.zip/t6.json"}


def test_a_database_is_always_read(tmp_path, twins):
    """What its program has just written is in another file."""
    folder = write_folder(tmp_path / "runs", [trial(1)])
    with closing(sqlite3.connect(folder / "opencode.db")) as database:
        database.execute("CREATE TABLE session (id)")
    twins.add(folder)
    assert twins.add(folder) == {"opencode.db"}


@pytest.mark.parametrize("in_one_file", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_interrupted_add_goes_on_where_it_was(tmp_path, twins, monkeypatch, in_one_file):
    records = [trial(task, "Seven " * 1000) for task in range(100 if in_one_file else 6)]
    monkeypatch.setattr(batches, "BATCH", 100_000)
    folder = write_lines(tmp_path / "runs/all.jsonl", records).parent if in_one_file else tmp_path / "runs"
    write_folder(folder, [] if in_one_file else records)
    entry_of = adding.entry_of

    def until_the_last(run, **options):
        if run.task_id == records[-1]["task_id"]:
            raise KeyboardInterrupt
        return entry_of(run, **options)

    with monkeypatch.context() as patch:
        patch.setattr(adding, "entry_of", until_the_last)
        twins.add(folder)
    assert 0 < len(twins.runs()) < len(records)
    assert twins.add(folder) == ({"all.jsonl"} if in_one_file else {"t4.json", "t5.json"})
    assert (twins.add(folder), len(twins.runs())) == (set(), len(records))


@pytest.mark.slow
def test_adding_again_imports_no_loader_and_no_price(tmp_path):
    folder = write_folder(tmp_path / "runs", map(trial, range(3)))
    time.sleep(TICK / 1e9)
    program = f"from steplens.cli import main; main(['add', {str(folder)!r}])"
    first, (again, modules) = imported_by(program)[0], imported_by(program)
    assert again == first
    assert not modules & (HEAVY_LIBRARIES | {"steplens.loaders", "steplens.accounting", "steplens.findings"})


@pytest.mark.slow
def test_what_other_processes_looked_at_counts(tmp_path):
    project = tmp_path / "project"
    for number in range(4):
        write_transcript(project, number)
    write_sub_agent(project, 3, "Nine")
    program = "import steplens.parallel as p; p._ALONE_SECONDS = -1; from steplens.cli import main; main()"

    def add():
        time.sleep(TICK / 1e9)
        subprocess.run([sys.executable, "-c", program, "add", project, "--workers", "2"], check=True)

    add()
    write_sub_agent(project, 3, "Four")
    add()
    assert "Four" in replies(contents(None)[0].values())


def change_something(root, twins, chance):
    project, crates = root / "project", root / chance.choice(["old", "new"])
    number, task = chance.randrange(4), chance.randrange(3)
    files = sorted(path for path in root.rglob("*") if path.is_file())
    stored = sorted(run.id for run in twins.runs())
    match chance.randrange(11):
        case 0 | 1:
            write_transcript(project, number, chance.randint(1, 3), of=chance.choice([None, None, 0]))
        case 2:
            write_sub_agent(project, number, chance.choice(["Nine", "Four"]))
        case 3 | 4:
            write_folder(crates, [trial(task, chance.choice(["Seven", "Eight"]), **chance.choice([{}, {"score": 1}]))])
        case 5:
            write_lines(crates / "report.json", [{"resolved_ids": [f"t{task}"], "submitted_ids": ["t0", "t1"]}])
        case 6:
            (root / "scores.csv").write_text(f"task,score\nt{task},{number % 2}\n")
        case 7:
            write_zip(root / "more.zip", [trial(task), trial(7)])
        case 8:
            file = chance.choice(files)
            shutil.copy(file, file.with_stem(f"{file.stem}-{number}"))
        case 9:
            file = chance.choice(files)
            file.unlink() if number and len(files) > 1 else rewrite_in_disguise(file, b"Seven", b"Three")
        case 10 if stored:
            run_id = chance.choice(stored)
            twins.each(lambda store: store.trash.put([run_id]) if number else store.labels.set([run_id], {"eval": "x"}))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_any_history_comes_to_the_same_as_reading_everything(tmp_path, twins, seed):
    chance, root = random.Random(seed), tmp_path / "all"
    write_transcript(root / "project", 0)
    write_folder(root / "old", [trial(0), trial(1)])
    for _ in range(12):
        change_something(root, twins, chance)
        inner = sorted(root.iterdir())
        sources = chance.choice([[root], [root], [root], inner, [chance.choice(inner)], sorted(root.glob("*/*.json*"))])
        options = chance.choice([[], [], [], ["--json"], ["--eval", "one"], ["--label", "try=2"]])
        twins.add(*sources or [root], *options)

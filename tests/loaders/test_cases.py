"""Small files that are easy to misread, and real files of other tools: the right figures, and every screen's data."""

import json
from pathlib import Path

import pytest

from steplens import load_all
from steplens.sets.run_rows import rows_of
from steplens.viewer.sharing import contents
from tests.support import PUBLIC, needs_public

CASES = Path(__file__).parent / "cases"
UNRECORDED = {"inspect_popularity.eval": {"cached_tokens": None}}
"""Figures that the public list gives as 0, though the file has none."""


def files_of(folder, *marks):
    """Each file, and each name that is expected, so that a test fails if either lacks the other."""
    listed = folder / "expected.json"
    expected = json.loads(listed.read_text()) if listed.exists() else {}
    names = sorted({path.name for path in folder.glob("*") if path != listed} | expected.keys())
    return [pytest.param(folder / name, expected.get(name), id=name, marks=marks) for name in names]


def total(summaries, key):
    """A figure summed over the runs. It is unknown if that of any run is."""
    if key == "runs":
        return len(summaries)
    figures = [summary[key] for summary in summaries]
    return None if None in figures else sum(figures)


@pytest.mark.parametrize(("path", "expected"), files_of(CASES) + files_of(PUBLIC / "more", needs_public))
def test_figures_and_views(cli, path, expected):
    assert expected, f"expected.json has no figures for {path.name}."
    summaries = json.loads(cli("summary", path, "--json").stdout)
    expected = expected | UNRECORDED.get(path.name, {})
    assert {key: total(summaries, key) for key in expected} == pytest.approx(expected)

    run = load_all(path)[0]
    assert len(rows_of(run).steps) >= len(run.steps)
    assert contents(run, {}, ["mask"]).html().lower().startswith(b"<!doctype html>")
    commands = [["findings"]]
    if run.actions:
        commands += [["code", "--calls"], ["prompt", "--step", run.actions[-1].position]]
    for command in commands:
        cli(*command, path, "--run", 1)

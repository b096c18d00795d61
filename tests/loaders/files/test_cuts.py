"""A file that is cut off or has a bad line gives all that is whole."""

import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplens import InputError, load, load_all
from steplens.model.records import document
from tests.loaders.inputs import Pipe, as_json, as_lines, dump, fixture
from tests.support import FIXTURES

STEPS = dump(2)
FORMS = {
    "list": ("[", json.dumps, ", ", "]"),
    "indented": ("[\n", lambda step: json.dumps(step, indent=1, ensure_ascii=False), ",\n", "\n]"),
    "wrapped": ('{"seed": 12, "logs": {"steps": [', json.dumps, ", ", ']}, "score": 12.5, "ok": true}'),
    "keyed": ('{"0": ', json.dumps, ', "{}": ', "}"),
    "lines": ("", json.dumps, "\n", ""),
    "repr": ("[", repr, ", ", "]"),
    "twice": ('"[', lambda step: json.dumps(json.dumps(step, ensure_ascii=False))[1:-1], ", ", ']"'),
    "repr in a wrapper": ('{"memory": "[', lambda step: json.dumps(repr(step))[1:-1], ", ", ']"}'),
}


def written(form, encoding="utf-8"):
    """The file, and the byte at which each step ends."""
    text, write, between, closing = FORMS[form]
    ends = []
    for index, step in enumerate(STEPS):
        text += (between.replace("{}", str(index)) if index else "") + write(step)
        ends.append(len(text.encode(encoding)))
    return (text + closing).encode(encoding), ends


def check_cut(source, whole):
    if not whole:
        with pytest.raises(InputError):
            load(source)
        return None
    run = load(source)
    assert [step.raw for step in run.steps] == [step.raw for step in load(STEPS).steps[:whole]]
    return run


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_cut_at_every_byte(form):
    data, ends = written(form)
    for size in range(len(data)):
        run = check_cut(data[:size], sum(end <= size for end in ends))
        between_lines = form == "lines" and (size in ends or size - 1 in ends)
        if run and not between_lines:
            assert "is cut off at line" in run.warnings[0], size


@given(st.sampled_from(list(FORMS)), st.sampled_from(["utf-8-sig", "utf-16"]), st.integers(1, 50), st.data())
def test_cuts_in_any_encoding_and_chunks(form, encoding, chunk, choices):
    data, ends = written(form, encoding)
    size = choices.draw(st.integers(0, len(data)))
    check_cut(Pipe(data[:size], chunk), sum(end <= size for end in ends))


def test_the_warning_says_where():
    data = as_json(dump(3), indent=2)
    data = data[: data.rindex(b"token_usage")]
    line = data.count(b"\n") + 1
    assert load(data).warnings == (
        f"The file is cut off at line {line}, after {len(data):,} characters. "
        "What is whole before that was kept: 3 steps.",
    )


@pytest.mark.parametrize(
    "tail", [b"\n", b"\0" * 5000, b'\nTraceback (most recent call last):\n  File "a.py", line 1\n']
)
@pytest.mark.parametrize("indent", [None, 2])
def test_what_a_crash_leaves_after_the_cut(tail, indent):
    data = as_json(dump(3), indent=indent)
    run = load(data[: data.rindex(b'"action_output": ') + 17] + tail)
    assert len(run.steps) == 3
    assert run.warnings


def test_a_gzip_file_that_is_damaged_midway():
    whole, rest = as_json(dump(6))[:-40], gzip.compress(b"more")
    run = load(gzip.compress(whole) + rest[:10] + b"\xff" * 20)
    assert len(run.steps) == 6
    assert "The archive is cut off or damaged" in " ".join(run.warnings)


def test_a_cut_gzip_file():
    data = gzip.compress(as_json(fixture("1.26.0/code_mixed.succinct.json")))
    run = load(data[:-300])
    assert 3 < len(run.steps) < 15
    assert ["cut off" in warning for warning in run.warnings] == [True, True]


@pytest.mark.parametrize(
    "name", ["atif/spec.json", "otlp/managed.otlp.json", "1.26.0/tool_basic.messages.json", "saved"]
)
def test_other_formats_keep_what_is_whole(name):
    data = document(load(dump(9))) if name == "saved" else (FIXTURES / name).read_bytes()
    run = load_all(data[: len(data) * 4 // 5])[-1]
    assert run.actions
    assert "is cut off" in run.warnings[0]


def test_a_span_cut_after_its_prompt_is_no_chat():
    chat = json.dumps([{"role": "user", "content": "Hello"}])
    with pytest.raises(InputError, match="no whole step"):
        load(as_json({"spans": [{"span_id": "a", "attributes": {"input.value": chat, "output.value": "Hi"}}]})[:-9])


def test_only_the_run_that_is_cut_is_warned_of():
    runs = load_all(as_lines([{"steps": dump(2)}, {"steps": dump(3)}])[:-30])
    assert [(len(run.steps), len(run.warnings)) for run in runs] == [(3, 0), (3, 1)]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_line_cut_at_any_byte_is_named_and_the_rest_kept(place):
    lines = as_lines(STEPS).splitlines(keepends=True)
    for size in range(1, len(lines[1]) - 1):
        run = load(b"".join([*lines[:place], lines[1][:size] + b"\n", *lines[place:]]))
        assert len(run.steps) == 3, size
        assert run.warnings == (f"Line {place + 1} is not valid JSON: left out.",), size


def test_many_bad_lines_are_counted():
    run = load(b"oops\n".join(as_lines([step]) for step in dump(7)))
    assert len(run.steps) == 8
    assert run.warnings == ("Lines 2, 4, 6, 8, 10 and 2 others are not valid JSON: left out.",)


def test_a_step_appended_to_a_cut_line_is_no_false_step():
    first, second, third = as_lines(STEPS).splitlines(keepends=True)
    assert [step.raw for step in load(first + second[:60] + second + third).actions] == [load(STEPS).steps[2].raw]


def test_damage_in_the_middle_of_a_document():
    data = as_json(dump(3), indent=2).replace(b'"step_number": 3', b'"step_number": ???')
    run = load(data)
    assert len(run.steps) == 3
    assert run.warnings[0].startswith(f"The file is damaged at line {data[: data.index(b'???')].count(10) + 1},")


class Unseekable(io.BytesIO):
    """zipfile then writes each size after its file."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize(
    ("method", "target"),
    [(zipfile.ZIP_DEFLATED, io.BytesIO), (zipfile.ZIP_STORED, io.BytesIO), (zipfile.ZIP_DEFLATED, Unseekable)],
)
@pytest.mark.slow
def test_a_zip_cut_at_any_byte(method, target):
    packed, files = target(), {"runs/a.json": dump(1, "A"), "runs/b.json": dump(2, "B")}
    with zipfile.ZipFile(packed, "w", method) as archive:
        archive.mkdir("runs")
        for name, steps in files.items():
            archive.writestr(name, as_json(steps))
    data, kept = packed.getvalue(), [0]
    for end in range(4, len(data)):
        try:
            runs = load_all(data[:end])
        except InputError:
            runs = []
        assert not runs or any("archive is cut off" in warning for warning in runs[0].warnings)
        kept.append(sum(len(run.steps) for run in runs))
    assert kept == sorted(kept)
    assert set(kept) == set(range(6))

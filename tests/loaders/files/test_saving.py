"""However a run was saved, it is the same run."""

import bz2
import codecs
import gzip
import importlib
import io
import json
import lzma
import math
import pprint
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steplens import InputError, load, load_all
from steplens.accounting.totals import totals
from tests.loaders.inputs import Pipe, as_json, as_lines, dump, essence, fixture, tarred, zipped
from tests.support import FIXTURES
from tests.support.agents import code, code_agent

zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

LOG = (
    '[2026-01-05 10:00:01] INFO \x1b[32mstarting\x1b[0m (Step 1) [1/3] {x} "quoted"\n'
    "config: {'depth': 2}\n[INFO] go\n"
)
TEXTS = {
    "compact": lambda value: json.dumps(value, separators=(",", ":")),
    "indented": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "not indented": lambda value: json.dumps(value, indent=0),
    "sorted keys": lambda value: json.dumps(value, sort_keys=True),
    "twice": lambda value: json.dumps(json.dumps(value)),
    "three times": lambda value: json.dumps(json.dumps(json.dumps(value, indent=1))),
    "repr": str,
    "repr in a string": lambda value: json.dumps(str(value)),
    "pprint": lambda value: pprint.pformat(value, width=70, sort_dicts=False),
}
LIST_TEXTS = {
    "lines": lambda steps: "".join(json.dumps(step) + "\n" for step in steps),
    "blank lines": lambda steps: "\n \n".join(json.dumps(step, ensure_ascii=False) for step in steps),
    "lines twice": lambda steps: "\n".join(json.dumps(json.dumps(step)) for step in steps),
    "lines of reprs": lambda steps: "\n".join(map(str, steps)),
    "logged lines": lambda steps: "".join(f"10:00 INFO agent: {json.dumps(step)}\n" for step in steps),
    "appended documents": lambda steps: "".join(json.dumps(step, indent=2) for step in steps),
    "list of strings": lambda steps: json.dumps([json.dumps(step) for step in steps]),
    "list of reprs": lambda steps: json.dumps([str(step) for step in steps]),
    "trailing comma": lambda steps: "[\n" + "".join(json.dumps(step) + ",\n" for step in steps) + "]",
}
SURROUNDINGS = {
    "none": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n\n{text}\n\n",
    "log lines": lambda text: LOG + text,
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
PACKINGS = {
    "none": bytes,
    "gzip": gzip.compress,
    "bzip2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstandard": zstd.compress,
    "zip with zstandard": lambda data: zstd_zipped(data),
    "zip": lambda data: zipped({"out/run.txt": data, "__MACOSX/out/._run.txt": b"\0\5\26\7", "README.md": b"# Runs"}),
    "tar": lambda data: tarred({"./run": data}),
    "gzip in zip": lambda data: zipped({"run.json.gz": gzip.compress(data)}),
}
OTHER_FORMATS = ["atif/spec.json", "otlp/custom_model_two_turn.otlp.json", "tinygent/react_agent.model_dump.json"]


def zstd_zipped(data):
    zipfile = importlib.import_module("zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("run.json", data)
    return packed.getvalue()


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_packing(packing):
    assert essence(PACKINGS[packing](as_json(dump()))) == essence(as_json(dump()))


@pytest.mark.parametrize("name", ["code_mixed.repr.txt", "tool_basic.steps_repr.txt"])
def test_printed_steps_copied_from_a_web_page(name):
    text = (FIXTURES / "1.26.0" / name).read_text()
    assert essence(text.replace(" ", "\xa0").encode()) == essence(text.encode())


@pytest.mark.parametrize("written", ["indented", "pprint"])
def test_indents_copied_from_a_web_page(written):
    text = TEXTS[written](dump())
    copied = re.sub("(?m)^ +", lambda indent: "\xa0" * len(indent[0]), text)
    assert essence(copied.encode()) == essence(text.encode())


def test_a_runs_own_no_break_spaces_stay():
    [task] = load("[TaskStep(task='14\xa0pears,\xa0ripe', task_images=None)]".encode()).steps
    assert task.text == "14\xa0pears,\xa0ripe"


def test_damaged_zstandard_is_refused():
    with pytest.raises(InputError, match="archive is cut off or damaged"):
        load(zstd.compress(as_json(dump()))[:6] + bytes(range(200)))


def one_of(table):
    return st.sampled_from(list(table))


@pytest.mark.parametrize("form", TEXTS | LIST_TEXTS)
@pytest.mark.parametrize("around", SURROUNDINGS)
def test_every_form_of_text(form, around):
    text = SURROUNDINGS[around]((TEXTS | LIST_TEXTS)[form](dump()))
    assert essence(text.encode()) == essence(as_json(dump()))


@given(
    one_of(TEXTS | LIST_TEXTS),
    one_of(SURROUNDINGS),
    one_of(ENCODINGS),
    one_of(PACKINGS),
    st.integers(1, 900),
    st.text(),
)
def test_forms_encodings_and_archives_combine(form, around, encoding, packing, size, task):
    steps = dump(6, task)
    text = SURROUNDINGS[around]((TEXTS | LIST_TEXTS)[form](steps))
    assert essence(Pipe(PACKINGS[packing](text.encode(encoding)), size)) == essence(as_json(steps))


@pytest.mark.parametrize("name", [*OTHER_FORMATS, "1.26.0/tool_basic.messages.json"])
@pytest.mark.parametrize("form", TEXTS)
def test_other_formats_too(name, form):
    text = LOG + TEXTS[form](fixture(name))
    assert essence(gzip.compress(text.encode("utf-16"))) == essence(FIXTURES / name)


@pytest.mark.parametrize("text", ["Result: {}\nDone in 3 s\n", "```json\n{}\n```\n", "steps = {};"])
def test_text_on_both_sides(text):
    assert essence(text.replace("{}", json.dumps(dump())).encode()) == essence(dump())


def test_json_lines_pasted_with_their_markdown_fence():
    assert essence(b"```json\n%b```\n" % as_lines(dump())) == essence(dump())


def test_files_joined_with_their_byte_order_marks():
    assert essence(b"".join(codecs.BOM_UTF8 + as_lines([step]) for step in dump())) == essence(dump())


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_values_that_strict_json_lacks(ensure_ascii):
    steps = dump(1, "half \ud83d of a pair")
    steps[1]["action_output"] = [math.nan, -math.inf, 2**64 + 1, -(10**400)]
    run = load(json.dumps(steps, ensure_ascii=ensure_ascii))
    missing, *exact = run.actions[0].raw["action_output"]
    assert math.isnan(missing)
    assert exact == [-math.inf, 2**64 + 1, -(10**400)]
    assert run.turns[0].task == "half \ud83d of a pair"


def test_an_integer_too_long_for_python_is_kept_as_text():
    data = as_json(dump(1)).replace(b"-1.5e-07", b"9" * 9000)
    assert load(data).actions[0].raw["action_output"] == "9" * 9000


def chat_about(text, *, after=0):
    """A chat whose only text outside ASCII follows so many characters of an English prompt."""
    messages = [("system", ("Be brief. " * after)[:after]), ("user", text), ("assistant", "Fourteen crates.")]
    return json.dumps([{"role": role, "content": content} for role, content in messages], ensure_ascii=False, indent=1)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Größe – 5 €", "cp1252"),
        ("It’s at the café", "cp1252"),
        ("Сколько ящиков на складе?", "cp1251"),
        ("仓库里有多少个箱子", "gb18030"),
        ("倉庫裡有多少個箱子", "big5hkscs"),
        ("倉庫に箱はいくつありますか", "cp932"),
        ("창고에 상자가 몇 개 있습니까", "cp949"),
    ],
)
def test_a_code_page_is_read_and_named(text, encoding):
    run = load(chat_about(text).encode(encoding))
    assert run.turns[0].task == text
    assert f"was read as {encoding}," in run.warnings[0]


def test_windows_1252_whose_first_accent_comes_late():
    run = load(chat_about("It’s at the café", after=3_000_000).encode("cp1252"))
    assert run.turns[0].task == "It’s at the café"


@pytest.mark.parametrize("after", range(3_999_880, 3_999_883))
def test_a_character_that_the_detectors_sample_ends_in(after):
    assert load(chat_about("仓库" * 99, after=after).encode()).turns[0].task == "仓库" * 99


@given(st.text(st.characters(codec="utf-8"), min_size=1), st.sampled_from([0, 4020, 4030, 300_000]))
def test_utf8_is_never_misread(text, after):
    task = f"Count {text} crates"
    run = load(chat_about(task, after=after).encode())
    assert (run.turns[0].task, run.warnings) == (task, ())


@pytest.mark.parametrize("end", [b"\xff", b"\xc3 "])
def test_a_byte_that_does_not_decode_is_refused_with_its_line(end):
    data = chat_about("Größe " * 900, after=4_500_000).encode().replace(b"Fourteen", end)
    with pytest.raises(InputError, match=f"Line 12 has the byte 0x{end[0]:X}, which is not utf-8"):
        load(data)


def test_any_extension_and_standard_input(cli, tmp_path):
    path = tmp_path / "run.pkl"
    path.write_bytes(zipped({"run": as_json(dump())}))
    assert load(path).source == "run"
    [piped] = json.loads(cli("summary", "-", "--json", stdin=path.read_bytes()).stdout)
    labels = {"file": "run", "eval": "run.pkl", "folder": "run.pkl"}
    assert json.loads(cli("summary", path, "--json").stdout) == [piped | {"labels": labels}]


def test_python_sources(tmp_path):
    path = tmp_path / "run.json"
    path.write_bytes(data := as_json(dump()))
    with path.open() as text_file:
        sources = [path, str(path), data, bytearray(data), data.decode(), io.StringIO(data.decode()), text_file, dump()]
        assert {essence(source)[0] for source in sources} == set(essence(tuple(dump())))


def test_live_objects_and_their_dicts():
    agent = code_agent([code("print(read_page(1))"), code("final_answer(7)")])
    result = agent.run("Count.", return_full_result=True)
    memory = agent.memory
    sources = [agent, memory, memory.steps, result, result.dict(), memory.get_full_steps(), str(memory.steps).encode()]
    runs = list(map(load, sources))
    assert {(totals(run).actions, totals(run).input_tokens, run.turns[0].answer) for run in runs} == {
        (2, result.token_usage.input_tokens, "7")
    }
    assert totals(load(agent.write_memory_to_messages())).actions == 2


def test_progress_counts_the_bytes():
    data, seen = as_json(dump(80)), []
    load_all(data, progress=seen.append)
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == len(data)


def test_load_takes_one_run_only():
    with pytest.raises(InputError, match="holds 2 runs: use load_all"):
        load([dump(1), dump(2)])

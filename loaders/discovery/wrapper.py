"""What an eval's record says of its run: labels, the task's id, the score and the times."""

import math
import re
from dataclasses import replace

from steplens.model import Json, Run, Score
from steplens.model.describe import as_text
from steplens.model.grading import COMPARED, STATED_RULES, graded
from steplens.model.times import unix_time
from steplens.sets.labels import task_text

MAX_LABELS = 20
MAX_LABEL_LENGTH = 60

_TASK_IDS = ("instance_id", "task_id", "sample_id", "question_id", "problem_id", "example_id", "test_id", "qid")
_SCORES = (
    *("resolved", "report.resolved", "info.resolved", "test_result.report.resolved", "test_result.resolved"),
    *("reward", "reward_info.reward", "is_correct", "correct", "passed", "score", "test_result.score"),
)
_EXPECTED = (
    *("true_answer", "expected_answer", "correct_answer", "gold_answer", "reference_answer", "gt_answer"),
    *("ground_truth", "expected", "test_result.ground_truth"),
)
_ANSWERS = ("prediction", "predicted_answer", "model_answer", "test_result.model_answer", "final_answer", "answer")
_SETTINGS = ("labels", "tags", "config", "metadata")
"""Groups whose fields are labels too."""
_NO_LABEL = re.compile(
    r"^(?:id|uuid|file|folder|model|model_id|model_name|task|steps|state|format|version|input|output|result|target)$"
    r"|(?:^|_)(?:question|query|prompt|instructions?|answer|response|error|exception|key|secret|password|token"
    r"|time|timestamp|date|at|duration|seconds|elapsed|latency|cost|usd|count|counts|usage|path|dir|url|format)(?:_|$)"
    r"|^(?!max_).*(?:tokens|steps|calls)$|^(?!run_|experiment_).*_id$",
)
"""The task, what came of it, measurements, secrets, and the labels that steplens gives by itself."""
_ZONE_STEP = 30 * 60
_NO_ZONE = "its end's time zone (it is taken to have lasted under 30 minutes)"
_ZONE_OF_SHORTEST = "its end's time zone (the file's shortest run is taken to have lasted under 30 minutes)"


def with_wrapper_facts(run: Run, own: dict[str, Json] | None = None) -> Run:
    """The run, with what it lacks taken from its metadata. `own` is the part that it shares with no other run."""
    if not run.metadata:
        return run
    fields = _flat(run.metadata if own is None else own)
    run = replace(
        run,
        labels=_labels(run.metadata) | run.labels,
        task_id=run.task_id or _task_id(fields),
        score=graded_again(run).score or _score(run, fields),
    )
    return _timed(run, fields)


def with_common_zone(runs: list[Run]) -> list[Run]:
    """Of a file's runs that end on a local time, the shortest shows the zone, and so how long the others took."""
    spans = {place: _span(_flat(run.metadata)) for place, run in enumerate(runs) if _NO_ZONE in run.unrecorded}
    if len(spans) < 2:
        return runs
    zone = (min(spans.values()) + 1) // _ZONE_STEP * _ZONE_STEP
    found = list(runs)
    for place, span in spans.items():
        gaps = tuple(_ZONE_OF_SHORTEST if gap == _NO_ZONE else gap for gap in runs[place].unrecorded)
        found[place] = replace(runs[place], duration=max(span - zone, 0), unrecorded=gaps)
    return found


def _times(fields: dict[str, Json]) -> tuple[Json, Json]:
    began = fields.get("start_time", fields.get("started_at"))
    return began, fields.get("end_time", fields.get("completed_at", fields.get("finished_at")))


def _span(fields: dict[str, Json]) -> float:
    start, end = map(unix_time, _times(fields))
    return (end or 0) - (start or 0)


def _task_id(fields: dict[str, Json]) -> str | None:
    """pandas writes 12 as 12.0 in a column that has a gap."""
    for given in map(fields.get, _TASK_IDS):
        if isinstance(given, float) and given.is_integer():
            return str(int(given))
        if type(given) in (str, int):
            return str(given) or None
    return None


def _flat(record: dict[str, Json], depth: int = 3) -> dict[str, Json]:
    """The fields by their dotted paths, in lower case."""
    fields: dict[str, Json] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth > 1:
            fields |= {f"{key.lower()}.{path}": item for path, item in _flat(value, depth - 1).items()}
        elif value is not None and not (isinstance(value, float) and math.isnan(value)):
            fields[key.lower()] = value
    return fields


def _labels(record: dict[str, Json]) -> dict[str, str]:
    fields: dict[str, Json] = {}
    for group in (*map(record.get, _SETTINGS), record):
        fields |= group if isinstance(group, dict) else {}
    labels: dict[str, str] = {}
    for key, value in sorted(fields.items()):
        is_setting = isinstance(value, float) and round(value, 3) == value  # More digits are a measurement.
        if (is_setting or isinstance(value, str | int)) and _is_label(key):
            text = as_text(value).strip()
            if 0 < len(text) <= MAX_LABEL_LENGTH and text.isprintable() and len(labels) < MAX_LABELS:
                labels[key] = text
    return labels


def _is_label(key: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
    is_short = key.isidentifier() and len(key) <= MAX_LABEL_LENGTH
    return is_short and name not in (*_SCORES, *_EXPECTED, *_TASK_IDS) and not _NO_LABEL.search(name)


def _score(run: Run, fields: dict[str, Json]) -> Score | None:
    right = next((fields[key] for key in _EXPECTED if fields.get(key, "") not in ("", "?", [])), None)
    accepted = [as_text(item) for item in (right if isinstance(right, list) else [right]) if item is not None]
    expected = " or ".join(accepted) or None
    for key in _SCORES:
        if (value := _score_value(fields.get(key))) is not None:
            return Score(value, f"the record's “{key}”", expected)
    if not accepted:
        return None
    answer = next((as_text(fields[key]) for key in _ANSWERS if key in fields), None)
    if answer is None and run.turns:
        answer = run.turns[-1].answer
    return graded(answer, accepted, task_text(run) or "")


def graded_again(run: Run) -> Run:
    """A stored or saved run that was marked wrong when only an equal answer was right, with today's score."""
    if run.score is None or run.score.value or run.score.rule != COMPARED:
        return run
    score = _score(run, _flat(run.metadata))
    is_stated = score and score.rule in STATED_RULES and score.expected == run.score.expected
    return replace(run, score=score) if is_stated else run


def _score_value(value: Json) -> float | None:
    """A number or a boolean, also one that was written as text."""
    if isinstance(value, str):
        from steplens.model.grading.numbers import number_of

        text = value.strip().casefold()
        number = number_of(text)
        value = {"true": 1, "false": 0}.get(text) if number is None else float(number)
    return float(value) if isinstance(value, int | float) and abs(value) < 2**53 else None


def _timed(run: Run, fields: dict[str, Json]) -> Run:
    """The run with its record's times, if its steps have none."""
    began, ended = _times(fields)
    start, end = unix_time(began), unix_time(ended)
    if start is None or run.start is not None or any(step.duration is not None for step in run.steps):
        return run
    if end is None:
        return replace(run, start=start)
    duration, gaps = end - start, ["times per step"]
    if isinstance(ended, str) and not isinstance(began, str) and not re.search(r"Z$|[+-]\d\d:?\d\d$", ended):
        # smolagents' benchmarks write a Unix time, and then the local time in whole seconds.
        duration = max((duration + 1) % _ZONE_STEP - 1, 0)
        gaps.append(_NO_ZONE)
    if duration < 0:
        return replace(run, start=start)
    unrecorded = [name for name in run.unrecorded if name not in ("times", "durations")]
    return replace(run, start=start, duration=duration, unrecorded=(*unrecorded, *gaps))

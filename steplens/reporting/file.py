"""A report as one HTML file with no script, to send or to keep behind a share link."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from steplens import redact as redaction
from steplens.elements import STYLES, Node
from steplens.model import Json, Run
from steplens.reporting import sections
from steplens.reporting.drawings import drawings_of
from steplens.reporting.report import Report
from steplens.reporting.view import ReportView
from steplens.templating import render
from steplens.text import plural
from steplens.viewer.palette import BLUE


@dataclass(frozen=True)
class ReportFile:
    title: str
    report: Report
    nodes: Json
    quoted: Sequence[str]
    """The ids of the runs whose text it quotes."""
    get_run: Callable[[str], Run]
    hidden: tuple[redaction.Hidden, ...] = ()
    matches: tuple[int, ...] = ()

    def redacted(self, patterns: Sequence[str]) -> "ReportFile":
        """The quoted runs are searched too, since a secret may give itself away only there."""
        texts = [redaction.without_cut_words(text) for text in self._texts()]
        result = redaction.redact((texts, [self.get_run(run_id) for run_id in self.quoted]), patterns)
        shown = iter(result.value[0])
        title, nodes = next(shown), _with_texts(self.nodes, shown)
        whole = "\n".join(result.value[0])
        hidden = tuple(replace(found, step=None) for found in result.hidden if found.placeholder in whole)
        matches = redaction.redact(texts, patterns).matches
        return replace(self, title=title, nodes=nodes, hidden=hidden, matches=matches)

    def facts(self) -> dict[str, Json]:
        return {"runs": self.report.runs}

    def suspects(self) -> list[redaction.Suspect]:
        return redaction.suspects(self._texts())

    def _texts(self) -> list[str]:
        return [self.title, *_texts_of(self.nodes)]

    def html(self) -> bytes:
        return render(
            "steplens.reporting",
            "report.html",
            title=self.title,
            made=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
            styles=STYLES.read_text("utf-8"),
            top=self.nodes[0],
            rest=self.nodes[1],
            drawings=drawings_of(self.report),
            colour=BLUE,
        ).encode()


def report_file(report: Report, get_run: Callable[[str], Run]) -> ReportFile:
    """Not yet redacted."""
    view = ReportView(report, "file")
    parts = sections.draw(view, "top", "beside_chart"), sections.draw(view, "below")
    nodes = [["div", {"class": "markup"}, *part] for part in parts]
    quoted = list(dict.fromkeys(view.quoted))
    return ReportFile(_title(report), report, nodes, quoted, get_run)


def _title(report: Report) -> str:
    """It names the eval, if all the runs are of one."""
    numbers, evals = report.columns.label("eval")
    name = evals[numbers[0]] if len(numbers) and (numbers == numbers[0]).all() else None
    return f"Report on {plural(report.runs, 'run')}" + (f" of {name}" if name else "")


def _texts_of(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        elif node:
            yield from _texts_of(node[2:])


def _with_texts(nodes: Sequence[Any], texts: Iterator[str]) -> list[Any]:
    return [next(texts) if isinstance(node, str) else [*node[:2], *_with_texts(node[2:], texts)] for node in nodes]

"""Which traces belong in one log, from the hashes that the store keeps of each."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from steplens.loaders.formats.spans.fingerprints import digest
from steplens.loaders.formats.spans.joining import Fingerprint, conversations
from steplens.loaders.formats.spans.span import Span
from steplens.loaders.formats.spans.stretches import Stretch
from steplens.loaders.formats.spans.tree import call_marks
from steplens.store.span_hashes import TraceHashes


def hashes_of(spans: list[Span], stretches: list[Stretch], *, is_excerpt: bool = False) -> dict[str, TraceHashes]:
    """For each trace, its fingerprints, and the calls that another instrumentor may have traced as well."""
    note = {"excerpt": True} if is_excerpt else {}
    fingerprints: dict[str, list[Fingerprint]] = defaultdict(list)
    for stretch in stretches:
        fingerprints[trace_of(stretch.fingerprint.key)].append(stretch.fingerprint)
    calls: dict[str, dict[str, list[str]]] = {span.trace: defaultdict(list) for span in spans}
    for span in spans:
        if span.kind == "LLM" and span.start:
            for mark in list(call_marks(span))[-1:]:
                for second in {int(span.start), int(span.start + 0.5)}:
                    calls[span.trace][digest(mark, second)].append(digest(span.name)[:8])
    return {
        trace: TraceHashes(
            json.dumps({**note, "fingerprints": [asdict(each) for each in fingerprints[trace]], "calls": named}),
            frozenset(named).union(*(each.marks for each in fingerprints[trace])),
        )
        for trace, named in calls.items()
    }


def is_of_excerpt(body: str) -> bool:
    """Such hashes lack some of the trace's calls and content, and are made again before they are compared."""
    return body.startswith('{"excerpt"')


def grouped(hashes: dict[str, str]) -> tuple[list[list[str]], list[set[str]]]:
    """The keys of each conversation, and the sets of traces that share conversations or calls."""
    fingerprints = []
    callers: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
    for trace, text in hashes.items():
        body = json.loads(text)
        fingerprints += [Fingerprint(**fields) for fields in body["fingerprints"]]
        for mark, names in body["calls"].items():
            callers[mark][trace] = frozenset(names)
    joined = conversations(fingerprints)
    twins = [set(names) for names in callers.values() if len(set(names.values())) > 1]
    return joined, united([*({trace} for trace in hashes), *(set(map(trace_of, keys)) for keys in joined), *twins])


def united(sets: Iterable[set[str]]) -> list[set[str]]:
    """The sets, with those that overlap made one."""
    holders: dict[str, set[str]] = {}
    for members in filter(None, sets):
        found = {id(holder): holder for member in members if (holder := holders.get(member))}
        largest = max(found.values(), key=len, default=set())
        added = members.union(*(holder for holder in found.values() if holder is not largest))
        largest |= added
        holders |= dict.fromkeys(added, largest)
    return list({id(holder): holder for holder in holders.values()}.values())


def trace_of(key: str) -> str:
    return key.partition(" ")[0]

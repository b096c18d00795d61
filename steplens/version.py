"""Which code and prices a figure was worked out with.

A version is a hash of the modules that do the work and of all that they import. Comments, docstrings and blank
lines are left out, so that only a change which can alter a result has everything worked out again.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path

_PACKAGE = Path(__file__).parent
_FOR_TABLES = ("store/entries.py", "store/runs.py")

# Parsing the modules with `ast` would slow the start of every command that lists runs. A test compares the two.
_STRING_OR_COMMENT = re.compile(
    "|".join([r"#.*", r'"""[\s\S]*?"""', r"'''[\s\S]*?'''", r'"(?:[^"\\\n]++|\\.)*+"', r"'(?:[^'\\\n]++|\\.)*+'"])
)
_IMPORT = re.compile(r"from steplens\.?([\w.]*) import (\([^)]*\)|.*)")


@cache
def tables_version() -> str:
    """The version of whatever fills the store's tables."""
    return version_of(_PACKAGE, _FOR_TABLES)


@cache
def code_version() -> str:
    """The version of that, and of whatever simulates a policy."""
    return version_of(_PACKAGE, (*_FOR_TABLES, "pruning/**/*.py"))


def version_of(package: Path, patterns: Iterable[str]) -> str:
    """Hash the package's modules that match, those that they import, and the TOML files beside any of them."""
    waiting = [path for pattern in patterns for path in package.glob(pattern)]
    found: dict[Path, str] = {}
    followed: set[tuple[str, str]] = set()
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path] = without_comments(path.read_text(encoding="utf-8"))
            for module, name in _imported(found[path]) - followed:
                followed.add((module, name))
                waiting += _files_of(package, module, name)
    for folder in {path.parent for path in found}:
        found |= {path: without_comments(path.read_text(encoding="utf-8")) for path in folder.glob("*.toml")}
    texts = [version("genai-prices"), *(found[path] for path in sorted(found))]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def without_comments(source: str) -> str:
    """Formatted Python source without its comments, docstrings, blank lines and spaces at the ends of lines."""

    def kept(match: re.Match[str]) -> str:
        return "" if match[0].startswith("#") or _is_docstring(match) else match[0]

    lines = map(str.rstrip, _STRING_OR_COMMENT.sub(kept, source).split("\n"))
    return "\n".join(filter(None, lines))


def _is_docstring(match: re.Match[str]) -> bool:
    """Whether it is a string in triple quotes that starts a line, and is no operand or argument."""
    if not match[0].startswith('"""'):
        return False
    before = match.string[max(match.start() - 200, 0) : match.start()]
    starts_line = not before.rpartition("\n")[2].strip()
    return starts_line and not before.rstrip().endswith(("(", "[", "{", ",", "+", "="))


def _imported(source: str) -> set[tuple[str, str]]:
    """Each module of the package and name that the source imports, at its top or in a function."""
    return {(module, name) for module, names in _IMPORT.findall(source) for name in re.findall(r"\w+", names)}


def _files_of(package: Path, module: str, name: str) -> list[Path]:
    """The file that an import reads, or none."""
    base = module.replace(".", "/") or "."
    places = f"{base}.py", f"{base}/{name}.py", f"{base}/{name}/__init__.py", f"{base}/__init__.py"
    return list(islice(filter(Path.is_file, map(package.joinpath, places)), 1))

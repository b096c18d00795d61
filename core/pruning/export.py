"""Writes a spec as a Python file that needs only smolagents.

The file is cut from the source of the very classes that the simulation runs, with whatever they refer to.
"""

import ast
import inspect
import sys
from functools import cache
from importlib import import_module

from steplens.errors import InputError
from steplens.pruning.policies.combined import Combined
from steplens.pruning.policies.dropping import KeepAll
from steplens.pruning.policies.summary import Summary, written_by
from steplens.pruning.spec import Rule, Spec

_OPENING = '''"""A pruning callback for smolagents 1.22 or later, exported by steplens.

    agent = CodeAgent(..., step_callbacks=[make_callback()])

{remark}
"""
'''
_PRUNES = "It changes what the model is sent, and leaves agent.memory whole."
_IDLE = "This policy removes nothing, so the callback does nothing."


def callback_source(spec: Spec) -> str:
    label = f"# Policy: {str(spec)!r}"
    if all(issubclass(rule.policy, KeepAll) for rule in spec.rules):
        body = f"def make_callback():\n    {label}\n    return lambda memory_step, agent: None\n"
        return f"{_OPENING.format(remark=_IDLE)}\n\n{body}"
    bundle = _Bundle()
    for policy in (*(rule.policy for rule in spec.rules), *[Combined] * spec.is_combined):
        bundle.add(policy.__module__, policy.__name__)
    bundle.add("steplens.pruning.live", "as_callback")
    built = _construction(spec.chains[0][0])
    if spec.is_combined:
        chains = (f"        [{', '.join(map(_construction, chain))}],\n" for chain in spec.chains)
        built = f"Combined(\n{''.join(chains)}    )"
    opening = "def make_callback():"
    if any(rule.policy is Summary for rule in spec.rules):
        bundle.add(written_by.__module__, written_by.__name__)
        opening = (
            'def make_callback(model=None):\n    """Give a smolagents model to have it write the summaries."""\n'
            "    write = None if model is None else written_by(model)"
        )
    factory = f"{opening}\n    {label}\n    return as_callback(lambda: {built})"
    body = "\n\n\n".join([bundle.imports(), factory, *bundle.definitions])
    return f"{_OPENING.format(remark=_PRUNES)}\n{body}\n"


def _construction(rule: Rule) -> str:
    """Numbers are spelt out even where they are the defaults, so that they are easy to change."""
    shown = {name: value for name, value in rule.values.items() if isinstance(value, int)} | dict(rule.given)
    arguments = [f"{name}={value!r}" for name, value in shown.items()]
    return f"{rule.policy.__name__}({', '.join(arguments + ['write=write'] * (rule.policy is Summary))})"


class _Bundle:
    """Top-level definitions, each after those that it needs, and the imports that are left."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._homes: dict[str, str] = {}
        self._imports: dict[str, set[str]] = {}

    def add(self, module: str, name: str) -> None:
        lines, found = _top_level(module)
        node = found.get(name)
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._add_import(module, name, node)
        elif node is not None and self._homes.get(name) != module:
            if self._homes.setdefault(name, module) != module:
                raise InputError(f"No callback can be exported: {module} and {self._homes[name]} both define {name}.")
            for used in ast.walk(node):
                if isinstance(used, ast.Name):
                    self.add(module, used.id)
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            self.definitions.append("\n".join(lines[first - 1 : node.end_lineno]))

    def _add_import(self, module: str, name: str, node: ast.Import | ast.ImportFrom) -> None:
        alias = next(alias for alias in node.names if _bound(alias) == name)
        origin = ""
        if isinstance(node, ast.ImportFrom):
            package = sys.modules[module].__package__ or ""
            origin = import_module("." * node.level + (node.module or ""), package).__name__
        ours = origin.partition(".")[0] in ("steplens", module.partition(".")[0])
        if ours and not alias.asname and name in _top_level(origin)[1]:
            self.add(origin, name)
        else:
            self._imports.setdefault(origin, set()).add(ast.unparse(alias))

    def imports(self) -> str:
        groups: dict[bool, list[str]] = {True: [], False: []}
        for origin, names in sorted(self._imports.items()):
            listed = ", ".join(sorted(names))
            is_standard = not origin or origin.partition(".")[0] in sys.stdlib_module_names
            groups[is_standard].append(f"from {origin} import {listed}" if origin else f"import {listed}")
        return "\n\n".join("\n".join(group) for group in groups.values())


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


@cache
def _top_level(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """A module's lines, and the statement that binds each of its names."""
    try:
        source = inspect.getsource(import_module(module))
    except (OSError, TypeError) as error:
        raise InputError(f"No callback can be exported: the source of {module} is not available.") from error
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            found |= dict.fromkeys(map(_bound, node.names), node)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
            found |= {part.id: node for part in names if isinstance(part.ctx, ast.Store)}
    return source.split("\n"), found

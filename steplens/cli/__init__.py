"""The `steplens` command. Each subcommand's module is imported only when it is used."""

import atexit
import gc
import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from steplens.cli.output import write_utf8
from steplens.errors import InputError
from steplens.text import clean

COMMANDS = {
    "serve": "serve:serve",
    "add": "add:add",
    "list": "store:list_runs",
    "search": "store:search",
    "score": "store:score",
    "price": "price:price",
    "summary": "summary:summary",
    "findings": "findings:findings",
    "report": "report:report",
    "compare": "compare:compare",
    "replay": "replay:replay",
    "code": "code:code",
    "prompt": "prompt:prompt",
    "prune": "prune:prune",
    "tune": "tune:tune",
    "verify": "verify:verify",
    "ask": "ask:ask",
    "callback": "callback:callback",
    "mcp": "mcp:mcp",
    "export": "export:export",
    "push": "push:push",
    "deliver": "deliver:deliver",
    "trash": "trash:trash",
    "token": "token:token",
    "copy-store": "store:copy_store",
}


def _imported(name: str) -> ModuleType:
    """Import without collecting garbage. Imports make next to none, and looking for it is a fifth of their time."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(_imported(f"{__name__}.{module}"), name)
        command.short_help = (command.help or "").partition("\n")[0]  # Whole, where Click would cut it short.
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Anything but a subcommand goes to `serve`. `--store` may also come before the subcommand."""
        lead = {"--store": 2}.get(args[0], int(args[0].startswith("--store="))) if args else 0
        first = args[lead] if len(args) > lead else ""
        if first in COMMANDS:
            args = [first, *args[:lead], *args[lead + 1 :]]
        elif first not in ("--help", "-h", "--version"):
            if (near := get_close_matches(first, COMMANDS, 1, 0.75)) and "." not in first and not Path(first).exists():
                raise InputError(f"{first} is neither a file nor a command. Did you mean `steplens {near[0]}`?")
            args = ["serve", *args]
        return super().parse_args(ctx, args)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        write_utf8()
        atexit.register(gc.freeze)  # Spares the last collection, of memory that is about to be given back anyway.
        try:
            return super().main(*args, **kwargs)
        except InputError as error:
            click.echo(f"Error: {clean(str(error))}", err=True)
            sys.exit(2)


@click.group("steplens", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="steplens")
def main() -> None:
    """See why an agent run failed, what it cost, and what pruning would save.

    `steplens [FILE...]` opens the dashboard. RUN is a file, a folder, - for standard input, or a stored run's id.
    """

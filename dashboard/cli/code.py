"""`steplens code`."""

import sys

import click

from steplens.dashboard.cli.common import print_text, read_run, run_options, warn
from steplens.script import full_code


@click.command()
@click.argument("source", metavar="RUN")
@run_options
def code(source: str, pick: int | None, store: str | None) -> None:
    """Print all the code that the agent ran, as smolagents' return_full_code() gives it."""
    script = full_code(read_run(source, pick, store))
    if not script:
        warn(f"{source}: This run has no code. `steplens replay` shows its tool calls.")
    if sys.stdout.isatty():
        print_text(script)
    else:
        click.echo(script.encode(errors="backslashreplace"))

"""`steplens mcp`: the store, for a coding assistant."""

from importlib.util import find_spec

import click

from steplens.cli.common import store_option
from steplens.errors import missing_extra

_TIMEOUT = 600


@click.command()
@click.option("--server", metavar="URL", help="Read a team server in place of the store, with STEPLENS_TOKEN.")
@click.option("--no-redact", is_flag=True, help="Let the assistant see secrets.")
@store_option
def mcp(server: str | None, no_redact: bool, store: str | None) -> None:
    """Serve the stored runs to a coding assistant, by MCP on standard input and output.

    It can read runs and leave notes, and can delete nothing.
    """
    if find_spec("mcp") is None:
        raise missing_extra("The MCP server", "mcp")
    from steplens.assistant.server import on_server, serve
    from steplens.assistant.tools import AssistantTools
    from steplens.client import Client
    from steplens.hosts import root_url
    from steplens.store import Store

    if server:
        client = Client(root_url(server, "--server"), _TIMEOUT)
        serve(on_server(client, not no_redact), lambda: client.root)
        return
    with Store(store) as opened:
        serve(AssistantTools(opened, not no_redact).call, lambda: opened.server.link().removesuffix("/"))

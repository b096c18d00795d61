"""`steplens push`: send runs to another server."""

import gzip
import json
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

import click

from steplens import records
from steplens.dashboard.access import environment_token, is_loopback, root_url
from steplens.dashboard.cli.common import print_text, read_runs, run_options
from steplens.errors import InputError
from steplens.links import address
from steplens.model import Run
from steplens.text import one_line

_PATIENCE = 300


@click.command()
@click.argument("sources", metavar="RUN...", nargs=-1, required=True)
@click.option("--to", required=True, metavar="URL", help="The server's address, with any prefix.")
@run_options
def push(sources: tuple[str, ...], to: str, pick: int | None, store: str | None) -> None:
    """Send runs to a server, whole and unredacted, and print their links.

    If the server has a token, set STEPLENS_TOKEN to it.
    """
    root, token = root_url(to, "--to"), environment_token()
    for run in read_runs(sources, pick, store):
        print_text(f"{root}/{address('timeline', run=_upload(run, root, token))}")


class _NoRedirects(HTTPRedirectHandler):
    """Following one would take the token to another address, and leave the run behind."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _upload(run: Run, root: str, token: str | None) -> str:
    headers = {"Content-Type": "application/gzip"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = Request(
        f"{root}/{address('api/upload', name=run.source)}", gzip.compress(records.document(run), 3), headers
    )
    proxies = ProxyHandler({} if is_loopback(urlsplit(root).hostname or "") else None)
    try:
        with build_opener(proxies, _NoRedirects).open(request, timeout=_PATIENCE) as response:
            return str(json.load(response)["runs"][0]["id"])
    except HTTPError as error:
        raise InputError(f"{root} refused the run: {_reason(error)}") from None
    except (OSError, HTTPException) as error:
        raise InputError(f"Can't reach {root}: {getattr(error, 'reason', error)}.") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{root} did not answer as a steplens server does. Check the address and its prefix."
        ) from None


def _reason(error: HTTPError) -> str:
    if location := error.headers.get("location"):
        return f"it redirects to {one_line(location)}. Give the final address, or exempt api/ from the proxy's sign-in."
    try:
        return one_line(json.loads(error.read(10_000))["error"], 500)
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        hint = "Raise the proxy's size limit." if error.code == 413 else "Check the address and its prefix."
        return f"HTTP {error.code} {one_line(str(error.reason))}. {hint}"

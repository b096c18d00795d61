"""`POST api/upload?name=FILE`: the body is a run file, a sheet of scores, or a form with a folder's files.

It is read as it arrives, and stored only once it is all there. With `&key=KEY`, `POST api/upload/cancel?key=KEY`
cancels it, and the upload's own answer says whether that came in time.

`?transcripts=KEY` reads one of the usual folders of coding transcripts in place of the body. It is never a path.
"""

import asyncio
import pickle
import re
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from steplens.dashboard.api import folders
from steplens.dashboard.api.local_account import is_own_account
from steplens.dashboard.api.routing import Endpoint, TooLargeError, caller_of, sender_of
from steplens.dashboard.api.upload_reader import read_upload
from steplens.errors import MAX_FILE_BYTES, InputError
from steplens.links import address
from steplens.model import Json
from steplens.model.ids import TOP_ID
from steplens.model.packed import Packed
from steplens.model.records import dumps
from steplens.runset.adding import Intake
from steplens.runset.reading import Notices, SourceRuns
from steplens.runset.spool import TemporarySpool
from steplens.store import Selection, Store
from steplens.store.senders import NotAllowedError
from steplens.text import one_line

SMALL_BYTES = 4 * 1024**2
"""Up to this size, reading a file takes less time than starting a process for it."""
_REMEMBERED_UPLOADS = 1_000
_LISTED = 200


class _CancelledError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: Cancelled. Nothing of it was stored.")


def routes(store: Store, limit: int = MAX_FILE_BYTES, *, is_personal: bool = False) -> list[Route]:
    """`is_personal` says that the server is for the user of its computer alone."""
    cancels: LRUCache[str, asyncio.Event] = LRUCache(_REMEMBERED_UPLOADS)

    def cancel_of(request: Request) -> asyncio.Event:
        """A cancel can arrive first, while a proxy still holds the body."""
        key = request.query_params.get("key", "")[:100]
        return cancels.setdefault(key, asyncio.Event()) if key else asyncio.Event()

    async def upload(request: Request) -> Response:
        name = one_line(re.split(r"[/\\]", request.query_params.get("name", ""))[-1], 200) or "upload"
        is_folder = request.headers.get("content-type", "").startswith(folders.FORM)
        cancelled = cancel_of(request)
        chunks = folders.as_archive(request, name) if is_folder else request.stream()
        if (key := request.query_params.get("transcripts")) is None:
            reading = asyncio.create_task(_read(chunks, name))
        elif is_personal and caller_of(request).name is None:
            reading = asyncio.create_task(_read_transcripts(key, request, chunks))
        else:
            raise InputError("A shared server never reads transcripts from its own computer. Upload your files.")
        waiting = asyncio.create_task(cancelled.wait())
        try:
            await asyncio.wait([reading, waiting], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                raise _CancelledError(name)
            source = reading.result()
        except HTTPException as error:
            raise TooLargeError(f"{name} is larger than the limit of {limit / 1024**3:.3g} GB a file.") from error
        finally:
            reading.cancel()
            waiting.cancel()
        answer = await run_in_threadpool(_store, store, source, request, cancelled)
        return Response(dumps(answer), media_type="application/json")

    async def cancel(request: Request) -> Response:
        cancel_of(request).set()
        return Response(status_code=204)

    return [
        Route("/api/upload", Endpoint(upload, limit), methods=["POST"]),
        Route("/api/upload/cancel", cancel, methods=["POST"]),
    ]


async def _read(chunks: AsyncIterator[bytes], name: str) -> SourceRuns[Packed]:
    head = bytearray()
    found: SourceRuns[Packed] | str
    async for chunk in chunks:
        head += chunk
        if len(head) > SMALL_BYTES:
            found = await run_in_threadpool(pickle.loads, await _read_in_subprocess(head, chunks, name))
            break
    else:
        found = await run_in_threadpool(read_upload, bytes(head), name)
    if isinstance(found, str):
        raise InputError(found)
    return found


async def _read_transcripts(key: str, request: Request, chunks: AsyncIterator[bytes]) -> SourceRuns[Packed]:
    from steplens.loaders.transcripts import usual_folders

    folder = next((folder for folder in usual_folders() if folder.key == key), None)
    if folder is None:
        raise InputError(f"No folder of transcripts is called {one_line(key, 60)}.")
    if not await run_in_threadpool(is_own_account, request):
        raise InputError(
            "Transcripts are read only for a browser on this computer, under the account that started steplens. "
            "From elsewhere, run `steplens add` on their folder."
        )
    output = await _read_in_subprocess(bytearray(), chunks, folder.tool, str(folder.path))
    found: SourceRuns[Packed] | str = await run_in_threadpool(pickle.loads, output)
    if isinstance(found, str):
        raise InputError(found)
    return found


async def _read_in_subprocess(head: bytearray, chunks: AsyncIterator[bytes], name: str, *folder: str) -> bytes:
    """The pipe takes bytes only as fast as they are parsed, so the sender's progress bar tells the truth."""
    command = [sys.executable, "-P", "-m", "steplens.dashboard.api.upload_reader", name, *folder]
    reader = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE
    )
    assert reader.stdin is not None
    assert reader.stdout is not None
    output = asyncio.create_task(reader.stdout.read())
    try:
        with suppress(ConnectionError):  # The reader has refused the file, and needs no more of it.
            reader.stdin.write(head)
            async for chunk in chunks:
                await reader.stdin.drain()
                reader.stdin.write(chunk)
        reader.stdin.close()
        if await reader.wait():
            raise InputError(f"{name} could not be read: the server ran out of memory, or its log names a fault.")
        return await output
    finally:
        if reader.returncode is None:
            reader.kill()
            await reader.wait()


def _scored_runs(store: Store, request: Request) -> Selection:
    """The runs that a sheet alone is for: the runs and uploads that it came `beside`, or what its filters select."""

    def refuse(name: str, value: str) -> None:
        raise InputError(f"{one_line(name)}={one_line(value, 60)} selects no runs.")

    query = request.query_params
    if "beside" in query:
        given = query["beside"].split(".")
        keys = [key for key in given if key and not TOP_ID.fullmatch(key)]
        return Selection(ids=given + [run_id for key in keys for run_id in store.query.ids(Selection(upload=key))])
    return Selection.parse({name: query.getlist(name) for name in query}, refuse)


def _store(store: Store, source: SourceRuns[Packed], request: Request, cancelled: asyncio.Event) -> Json:
    def stop_if_cancelled() -> None:
        if cancelled.is_set():
            raise _CancelledError(source.name)

    sender = sender_of(request)
    if not source.runs and sender is not None:
        raise NotAllowedError("A recorder's token can send runs, but no scores for stored ones.")
    problems: list[str] = []
    with TemporarySpool() as spool:
        intake = Intake({}, Notices(problems.append), spool, stop_if_cancelled)
        intake.sender = sender
        intake.take(source, store)
        intake.write(store, None if source.runs else _scored_runs(store, request))
    if intake.faults:
        raise InputError(" ".join([*intake.faults, *problems[:1]]))
    run_ids = sorted({run.id for run in intake.added})
    upload = store.uploads.remember(run_ids) if len(intake.added) > 1 else None
    stored = [
        {
            "id": run.id,
            "new": run.is_new,
            "url": address("timeline", run=run.id),
            "warnings": run.warnings,
        }
        for run in intake.added
    ]
    return {
        "runs": stored,
        "upload": upload,
        "report": upload and _report_address(store, upload, intake.evals, len(run_ids)),
        "eval": next(iter(intake.evals), None),
        "scored": intake.scored,
        "left_out": _first(source.left_out),
        "rows_left_out": _first(problems),
    }


def _first(sentences: list[str]) -> Json:
    return {"count": len(sentences), "first": sentences[:_LISTED]}


def _report_address(store: Store, upload: str, evals: list[str], runs: int) -> str:
    """If the upload's runs are a whole eval, the report is on that, and so carries its name."""
    if len(evals) == 1 and store.query.count(Selection(where=(("eval", evals[0]),))) == runs:
        return address("report", where=f"eval={evals[0]}")
    return address("report", upload=upload)

"""Where `record(agent, to=URL)` sends its runs, `push` its recorded ones, and `retry` reads them.

    POST api/record/ID/NUMBER?running=0|1   the run's next chunk: a JSON list of records, compressed with zlib
    POST api/record/ID/pulse                {"length": chunks so far, "draft": text being generated, or null}
    POST api/record/ID                      a copy of a whole recorded run, in the form of a chunk
    GET  api/record/ID                      the run, as a saved file

A chunk that the store already has is acknowledged and ignored, so a sender may always try again.
A recorder's token may write only to the runs that it began.
"""

import json

from starlette.requests import Request
from starlette.routing import Route

from steplens.dashboard.api.routing import RECORDING_BYTES, decompressed, json_route, parse_json, sender_of
from steplens.errors import InputError
from steplens.model import Json, records
from steplens.model.ids import TOP_ID
from steplens.store import OutOfOrder, Store, UnknownRun


def routes(store: Store) -> list[Route]:
    def check_sender(request: Request, *, claim: bool) -> None:
        if (sender := sender_of(request)) is not None:
            store.senders.check(_run_id(request), sender, claim=claim)

    def append(request: Request, body: bytes) -> Json:
        run_id, number = _run_id(request), request.path_params["number"]
        if not 1 <= number < 2**31:
            raise InputError("Chunks are numbered from 1.")
        records.check_outline(parse_json(decompressed(body), json.loads))
        check_sender(request, claim=True)
        store.runs.append(run_id, number, body, running=request.query_params.get("running") == "1")
        return {"recorded": True}

    def heartbeat(request: Request, body: bytes) -> Json:
        match parse_json(body, json.loads):
            case {"length": int(length), "draft": str() | None as draft} if 0 <= length < 2**31:
                check_sender(request, claim=False)
                store.runs.heartbeat(_run_id(request), draft, length=int(length))
                return {"recorded": True}
        raise InputError("A heartbeat is an object with a length and a draft.")

    def take_copy(request: Request, body: bytes) -> Json:
        records.check_outline(batch := parse_json(decompressed(body), json.loads))
        check_sender(request, claim=True)
        return {"id": store.adding.put_copy(_run_id(request), records.decode(batch), sender_of(request))}

    def read(request: Request, _: bytes) -> bytes:
        return records.document(store.get(request.path_params["run"]))

    return [json_route("GET", "/api/record/{run}", read, 0, {UnknownRun: 404})] + [
        json_route("POST", f"/api/record/{{run}}{path}", handler, RECORDING_BYTES, {OutOfOrder: 409, UnknownRun: 409})
        for path, handler in [("/pulse", heartbeat), ("/{number:int}", append), ("", take_copy)]
    ]


def _run_id(request: Request) -> str:
    run_id: str = request.path_params["run"]
    if not TOP_ID.fullmatch(run_id):
        raise InputError("A run's id is 16 hexadecimal digits.")
    return run_id

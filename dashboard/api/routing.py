"""What all routes of the API share: a limit on the request's body, and refusals as `{"error": MESSAGE}`."""

import zlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import orjson
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from steplens.dashboard.api.responses import error_json, respond
from steplens.errors import InputError
from steplens.model import Json
from steplens.store import StoreError
from steplens.store.senders import NotAllowedError
from steplens.store.tokens import Caller

Handler = Callable[[Request, bytes], Json]


class TooLargeError(InputError):
    pass


RECORDING_BYTES = 256 * 1024**2
"""The most that an agent may send in one request, also once it is decompressed."""

_STATUSES: dict[type[InputError], int] = {NotAllowedError: 403, TooLargeError: 413, StoreError: 503}

CALLER = "steplens.caller"
"""The key under which `Auth` puts the caller into a request's scope."""


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope.get(CALLER, Caller("editor"))
    return caller


def sender_of(request: Request) -> str | None:
    """The name of a recorder's token, which may change only what it has sent. None for any other caller."""
    caller = caller_of(request)
    return (caller.name or "") if caller.role == "recorder" else None


@dataclass
class Endpoint:
    """An ASGI app around a request handler."""

    handle: Callable[[Request], Awaitable[Response]]
    limit: int
    """In bytes. A body that declares a larger size is refused unread."""
    statuses: Mapping[type[InputError], int] = field(default_factory=dict)
    """For the handler's own kinds of error. Any other InputError is a 400."""
    refuse: Callable[[Request, int, str], Response] = lambda request, status, message: error_json(status, message)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The answer goes around Starlette's middleware, whose own refusal wouldn't name the limit.
        async def limited(scope: Scope, receive: Receive, _: Send) -> None:
            response = await self._answer(Request(scope, receive))
            await response(scope, receive, send)

        await RequestBodyLimitMiddleware(limited, self.limit)(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        try:
            return await self.handle(request)
        except HTTPException:
            return self.refuse(request, 413, f"The request is larger than the limit of {self.limit:,} bytes.")
        except ClientDisconnect:
            return self.refuse(request, 408, "The request broke off.")
        except InputError as error:
            return self.refuse(request, {**_STATUSES, **self.statuses}.get(type(error), 400), str(error))


def json_route(
    method: str,
    path: str,
    handler: Handler,
    limit: int,
    statuses: Mapping[type[InputError], int],
) -> Route:
    """A route whose handler gets the whole body, runs in a thread, and returns a JSON value or a file's bytes."""

    def answer(request: Request, body: bytes) -> Response:
        result = handler(request, body)
        if isinstance(result, bytes):
            return respond(request, result, "application/octet-stream")
        return respond(request, orjson.dumps(result), "application/json")

    async def handle(request: Request) -> Response:
        return await run_in_threadpool(answer, request, await request.body())

    return Route(path, Endpoint(handle, limit, statuses), methods=[method])


def decompressed(body: bytes, *, gzip: bool = False) -> bytes:
    """What zlib or gzip data holds, up to `RECORDING_BYTES`."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS + (16 if gzip else 0))
    try:
        text = inflater.decompress(body, RECORDING_BYTES + 1)
    except zlib.error as error:
        raise InputError(f"The body is not {'gzip' if gzip else 'zlib'} data: {error}.") from error
    if len(text) > RECORDING_BYTES:
        raise TooLargeError(f"The body holds more than the limit of {RECORDING_BYTES // 1024**2} MB.")
    if not inflater.eof or inflater.unused_data:
        raise InputError("The compressed body is cut short, or has more after its end.")
    return text


def parse_json(body: bytes, loads: Callable[[bytes], Json] = orjson.loads) -> Json:
    try:
        return loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from error

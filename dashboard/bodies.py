"""Reading a request's body, which Starlette does without any limit."""

from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect, Request

from steplens.errors import InputError


class TooLargeError(InputError):
    pass


class BrokeOffError(InputError):
    pass


async def pieces(request: Request, limit: int, too_large: str) -> AsyncIterator[bytes]:
    """The body as it arrives. One that declares a size past the limit is refused unread."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(too_large)
    size = 0
    try:
        async for piece in request.stream():
            size += len(piece)
            if size > limit:
                raise TooLargeError(too_large)
            yield piece
    except ClientDisconnect as error:
        raise BrokeOffError("The request broke off.") from error


async def read_body(request: Request, limit: int, too_large: str | None = None) -> bytes:
    too_large = too_large or f"The request is larger than the limit of {limit:,} bytes."
    return b"".join([piece async for piece in pieces(request, limit, too_large)])

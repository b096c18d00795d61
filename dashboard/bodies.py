"""Reading a request's body into memory, which Starlette does without any limit."""

from starlette.requests import ClientDisconnect, Request

from steplens.errors import InputError


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise InputError(f"The request is larger than the limit of {limit:,} bytes.")
    except ClientDisconnect as error:
        raise InputError("The request broke off.") from error
    return bytes(body)

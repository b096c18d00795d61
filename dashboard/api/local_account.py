"""Tells the user of this computer from its other accounts, which can all connect over loopback."""

from contextlib import suppress

from starlette.requests import Request


def is_own_account(request: Request) -> bool:
    """Whether the other end of the connection is held by a process of the account that runs the server."""
    import psutil

    ends = (request.scope.get("client"), request.scope.get("server"))
    account = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error):
            connections = process.net_connections("tcp") if process.info["username"] == account else ()
            if any((connection.laddr, connection.raddr) == ends for connection in connections):
                return True
    return False

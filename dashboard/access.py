"""Where a server listens, what it is called, and who may come in. Unsafe combinations can't be constructed."""

import hmac
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from steplens.errors import InputError

LOOPBACK = "127.0.0.1"


def as_ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = as_ip(host)
    return address.is_loopback if address else host.lower() == "localhost"


def environment_token() -> str | None:
    token = os.environ.get("STEPLENS_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("STEPLENS_TOKEN may hold only ASCII letters, digits and punctuation, with no spaces.")
    return token or None


def root_url(url: str, option: str) -> str:
    """A dashboard's address in the form that browsers send: lower-case host, no default port, no final slash."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise InputError(f"{option} {url} is not an address: {error}.") from error
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isascii():
        raise InputError(f"{option} needs an address such as https://example.org/steplens, not {url}.")
    if parts.username or parts.query or parts.fragment or not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", parts.path):
        raise InputError(f"{option} takes only a scheme, a host, a port and a plain path.")
    default_port = port in (None, {"http": 80, "https": 443}[parts.scheme])
    return f"{parts.scheme}://{_bracketed(parts.hostname)}{'' if default_port else f':{port}'}{parts.path.rstrip('/')}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


@dataclass(frozen=True)
class Access:
    host: str = LOOPBACK
    public_url: str | None = None
    """As `root_url` gives it."""
    token: str | None = field(default=None, repr=False)
    trusted_header: str | None = None
    """A header in which a sign-in proxy names the user."""
    trusted_proxies: tuple[str, ...] = ()
    """The addresses or networks that such a proxy connects from. None given means loopback."""

    def __post_init__(self) -> None:
        if not is_loopback(self.host) and not self.protected:
            raise InputError(
                f"--host {self.host} would show every run to anyone on the network. Set STEPLENS_TOKEN to a long "
                "random secret, or put a sign-in proxy in front and name its header with --trusted-header."
            )
        if self.trusted_header is not None and not re.fullmatch(r"[\w-]+", self.trusted_header, re.ASCII):
            raise InputError(f"--trusted-header takes a header's name, not {self.trusted_header!r}.")
        if self.trusted_proxies and not self.trusted_header:
            raise InputError("--trusted-proxy needs --trusted-header, the header in which that proxy names the user.")
        if any(network.prefixlen == 0 for network in self._proxy_networks):
            raise InputError("--trusted-proxy can't be every address: anyone could then send the header.")

    @property
    def protected(self) -> bool:
        return bool(self.token or self.trusted_header)

    @property
    def prefix(self) -> str:
        return urlsplit(self.public_url or "").path

    def is_token(self, given: str) -> bool:
        return self.token is not None and hmac.compare_digest(
            given.strip().encode(errors="replace"), self.token.encode()
        )

    def is_bearer(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def is_proxy(self, peer: str) -> bool:
        address = as_ip(peer)
        return address is not None and any(address in network for network in self._proxy_networks)

    @cached_property
    def _proxy_networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(proxy, strict=False) for proxy in self.trusted_proxies or (LOOPBACK, "::1")]
        except ValueError as error:
            raise InputError(f"--trusted-proxy takes an IP address or a network: {error}.") from error

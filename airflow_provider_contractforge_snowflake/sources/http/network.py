"""Where requests may go, and what the HTTP libraries may say about them."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import parse_url

from ...errors import SourceError

CONSENT_VARIABLE = "CONTRACTFORGE_ALLOW_PRIVATE_HTTP_TARGETS"
# IPv6 addresses that end in the IPv4 address they lead to: mapped, compatible, translated and NAT64.
_WRAPPING = tuple(map(ip_network, ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")))
# Azure's host agent, site-local IPv6 and local NAT64, which some versions of Python count as global.
_ALSO_PRIVATE = tuple(map(ip_network, ("168.63.129.16/32", "192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")))
_sending: ContextVar[bool] = ContextVar("sending", default=False)

Origin = tuple[str | None, str | None, int | None]


def operator_consents() -> bool:
    return os.environ.get(CONSENT_VARIABLE, "").strip().lower() in ("1", "true", "yes")


def is_public(text: str) -> bool:
    """Whether an IP address is one of the open internet's."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        wrapped = any(address in network for network in _WRAPPING)
        address = IPv4Address(address.packed[-4:]) if wrapped else address.sixtofour or address
    return address.is_global and not address.is_multicast and not any(address in net for net in _ALSO_PRIVATE)


def origin(url: str) -> Origin:
    """The scheme, host and port, read by the parser that the connection uses. All None if it is no URL."""
    try:
        parts = parse_url(url)
    except ValueError:
        return None, None, None
    return parts.scheme, parts.host, parts.port or {"http": 80, "https": 443}.get(parts.scheme or "")


def _require_public(address: str) -> None:
    if not is_public(address):
        raise SourceError(
            f"The source's host has the private address {address}. If it is meant to be reached from the worker, set "
            f"extensions.snowflake.allow_private_network: true, or {CONSENT_VARIABLE}=1 on the worker."
        )


def require_public_host(url: str) -> None:
    """Refuse before any packet is sent. Behind a proxy this is the only check that can be made."""
    _, host, port = origin(url)
    try:
        found = socket.getaddrinfo((host or "").strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        # The request reports this, unless it goes through a proxy that does know the name.
        return
    for *_, address in found:
        _require_public(str(address[0]))


class _PublicConnection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """A name can resolve to another address than it did a moment ago, so the open socket has the last word."""
        connection = super()._new_conn()
        try:
            _require_public(connection.getpeername()[0])
        except SourceError:
            connection.close()
            raise
        return connection


class _PublicTlsConnection(_PublicConnection, HTTPSConnection):
    pass


class _PublicPool(HTTPConnectionPool):
    ConnectionCls = _PublicConnection


class _PublicTlsPool(HTTPSConnectionPool):
    ConnectionCls = _PublicTlsConnection


class PublicAdapter(HTTPAdapter):
    """Sends nothing over a connection to a private address. The worker's own proxy may have one."""

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs)
        self.poolmanager.pool_classes_by_scheme = {"http": _PublicPool, "https": _PublicTlsPool}


def _is_not_ours(_: logging.LogRecord) -> bool:
    return not _sending.get()


@contextmanager
def unlogged() -> Iterator[None]:
    """urllib3 logs whole URLs, with any key in them. Other threads' requests are logged as before."""
    for name in ("urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_is_not_ours)
    token = _sending.set(True)
    try:
        yield
    finally:
        _sending.reset(token)

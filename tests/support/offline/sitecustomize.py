"""Refuses, and writes down, every connection or name lookup that would leave loopback.

Python imports a module of this name as it starts, which is how the guard reaches the processes that
tests start. It therefore uses only the standard library.
"""

import ipaddress
import os
import sys
from pathlib import Path

LOG_VARIABLE = "TEST_NETWORK_LOG"

_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


def install(log):
    """Guard this process from now on. An audit hook cannot be removed."""

    def guard(event, args):
        if event in _SENDS or event == "socket.getnameinfo":
            address = args[-1]
            # Anything but a tuple is a Unix socket's path, or a socket that is already connected.
            host = address[0] if isinstance(address, tuple) else None
        elif event in _LOOKUPS:
            host = args[0]
        else:
            return
        if not _is_local(host):
            # A pytest worker inherits this hook, then names a log of its own.
            with Path(os.environ.get(LOG_VARIABLE, log)).open("a", encoding="utf-8") as file:
                file.write(f"{event} {host!r} (process {os.getpid()})\n")
            raise PermissionError(f"Tests stay on loopback: {event} {host!r} was refused.")

    sys.addaudithook(guard)


def _is_local(host):
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if not isinstance(host, str) or host.lower() in ("", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


if __name__ == "sitecustomize" and LOG_VARIABLE in os.environ:
    install(os.environ[LOG_VARIABLE])

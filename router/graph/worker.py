"""The process that runs free SPARQL over one snapshot. It is started as a script, and imports nothing of the router.

A request is a line of JSON. A reply is a line of JSON, then as many bytes as its `size` says.
"""

import _socket
import ctypes
import errno
import io
import json
import os
import resource
import signal
import struct
import sys
from itertools import islice
from typing import Any

# By machine: its AUDIT_ARCH, and the numbers of socket, socketpair, connect, execve, execveat and io_uring_setup.
_SYSCALLS = {
    "x86_64": (0xC000003E, (41, 53, 42, 59, 322, 425)),
    "aarch64": (0xC00000B7, (198, 199, 203, 221, 281, 425)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY, _X32_BIT = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x40000000
_NO_NEW_PRIVS, _SET_SECCOMP, _MODE_FILTER = 38, 22, 2
_GRACE_S = 2


class _TooLarge(Exception):
    pass


class _Bounded(io.BytesIO):
    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self._most:
            raise _TooLarge
        return super().write(data)


def _filter_syscalls() -> bool:
    """Deny sockets and exec by seccomp. Call it before any thread starts: only later threads inherit the filter."""
    if sys.platform != "linux" or os.uname().machine not in _SYSCALLS or struct.calcsize("P") != 8:
        return False
    architecture, denied = _SYSCALLS[os.uname().machine]
    deny = (_RETURN, 0, 0, _DENY)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), deny]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_BIT), deny]
    for number in denied:
        steps += [(_IF_EQUAL, 0, 1, number), deny]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return not (prctl(_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(program), 0, 0))


def _lower(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))


def _confined_store(setup: dict[str, Any]) -> Any:
    filtered = setup["seccomp"] and _filter_syscalls()
    from pyoxigraph import Store

    store = Store.read_only(setup["path"])
    if not filtered:
        # A store on disk opens its files as it needs them, so without descriptors it must be in memory.
        on_disk, store = store, Store()
        store.extend(on_disk)
        del on_disk
        _lower(resource.RLIMIT_NOFILE, 0)
    _lower(resource.RLIMIT_CORE, 0)
    if sys.platform != "darwin":
        _lower(resource.RLIMIT_DATA, setup["memory_bytes"])
    try:
        _socket.socket().close()
    except OSError:
        return store
    raise OSError("this system cannot keep a process off the network")


def _cell(node: Any) -> list[str] | None:
    from pyoxigraph import Literal, NamedNode

    if isinstance(node, Literal):
        return [node.datatype.value, node.value]
    if isinstance(node, NamedNode):
        return ["iri", node.value]
    return None if node is None else ["other", str(node)]


def _answer(store: Any, request: dict[str, Any], output: _Bounded) -> dict[str, Any]:
    from pyoxigraph import QueryBoolean, QueryResultsFormat, QueryTriples, RdfFormat, Store

    result = (Store() if request.get("parse_only") else store).query(request["query"], prefixes=request["prefixes"])
    if request.get("parse_only"):
        return {}
    is_graph = isinstance(result, QueryTriples)
    if "formats" in request:
        media_type = request["formats"][is_graph]
        if media_type is None:
            return {"error": "format", "is_graph": is_graph}
        syntax: Any = (RdfFormat if is_graph else QueryResultsFormat).from_media_type(media_type)
        result.serialize(output, syntax)
        return {"media_type": media_type}
    if isinstance(result, QueryBoolean):
        return {"answer": bool(result)}
    for row in islice(result, request["rows"]):
        output.write(json.dumps([_cell(node) for node in row]).encode() + b"\n")
    names = (
        ["subject", "predicate", "object"]
        if is_graph
        else [column.value for column in getattr(result, "variables", ())]
    )
    return {"columns": names}


def _reply(header: dict[str, Any], body: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(header | {"size": len(body)}).encode() + b"\n")
    sys.stdout.buffer.write(body)
    sys.stdout.buffer.flush()


def _serve(store: Any, request: dict[str, Any]) -> None:
    # The router kills a late worker. This ends one whose router has died.
    signal.setitimer(signal.ITIMER_REAL, request["timeout_s"] + _GRACE_S)
    try:
        output = _Bounded(request["max_bytes"])
        header = _answer(store, request, output)
        body = output.getvalue()
    except _TooLarge:
        header, body = {"error": "size"}, b""
    except SyntaxError as error:
        header, body = {"error": "syntax", "message": str(error)[:1000]}, b""
    except (OSError, RuntimeError, ValueError) as error:
        header, body = {"error": "failed", "message": str(error)[:300]}, b""
    _reply(header, body)
    signal.setitimer(signal.ITIMER_REAL, 0)


def main() -> None:
    setup = json.loads(sys.stdin.buffer.readline())
    sys.path.append(setup["packages"])
    try:
        store = _confined_store(setup)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        _reply({"error": "start", "message": str(error)})
        return
    _reply({})
    for line in sys.stdin.buffer:
        _serve(store, json.loads(line))


if __name__ == "__main__":
    main()

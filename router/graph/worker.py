"""The confined process. It is started as a script, and imports nothing of the router.

It serves one of three things: free SPARQL over a snapshot, the reading of a `.rete` file, or SHACL with such a
file's shapes. A request is a line of JSON. A reply is a line of JSON, then as many bytes as its `size` says.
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
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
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
_TRIPLE = ("subject", "predicate", "object")
_TRIVIAL_SHAPES = """<urn:x:a> <http://www.w3.org/ns/shacl#targetNode> <urn:x:a> .
<urn:x:a> <http://www.w3.org/ns/shacl#class> <urn:x:b> .
<urn:x:a> <http://www.w3.org/ns/shacl#sparql> <urn:x:c> .
<urn:x:c> <http://www.w3.org/ns/shacl#select> "SELECT $this { }" ."""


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


Handler = Callable[[dict[str, Any], _Bounded], dict[str, Any]]
"""Writes the body of the reply to a request, and returns its header."""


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


def _confined(setup: dict[str, Any]) -> Handler:
    """Load what this process will serve, give up the network, and return the function that answers requests."""
    filtered = setup["seccomp"] and _filter_syscalls()
    from pyoxigraph import Store

    handler: Handler
    if "file_size" in setup:
        handler = _ReteFile(setup["file_size"]).answer
    elif "shacl" in setup:
        # The libraries import parts of themselves at first use, which they cannot do without descriptors.
        handler = _validate
        handler({"data": "<urn:x:a> <urn:x:b> <urn:x:c> .", "shapes": _TRIVIAL_SHAPES, "focus": None}, _Bounded(9999))
    else:
        store = Store.read_only(setup["path"])
        if not filtered:
            # A store on disk opens its files as it needs them, so without descriptors it must be in memory.
            on_disk, store = store, Store()
            store.extend(on_disk)
            del on_disk
        handler = partial(_answer, store)
    if not (filtered and "path" in setup):
        _lower(resource.RLIMIT_NOFILE, 0)
    _lower(resource.RLIMIT_CORE, 0)
    if sys.platform != "darwin":
        _lower(resource.RLIMIT_DATA, setup["memory_bytes"])
    try:
        _socket.socket().close()
    except OSError:
        return handler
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
    return {"columns": _TRIPLE if is_graph else [column.value for column in getattr(result, "variables", ())]}


class _ReteFile:
    """A `.rete` file, whose bytes the router supplies. The engine calls `len` and `read_at`."""

    def __init__(self, size: int) -> None:
        import rete_graph  # type: ignore[import-untyped, import-not-found, unused-ignore]

        self._rete = rete_graph
        self._size = size
        self._pipe = threading.Lock()

    def len(self) -> int:
        return self._size

    def read_at(self, offset: int, length: int) -> bytes:
        with self._pipe:
            _reply({"read": [offset, length]})
            return sys.stdin.buffer.read(length)

    def answer(self, request: dict[str, Any], output: _Bounded) -> dict[str, Any]:
        if "query" in request:
            return self._query(request, output)
        if "pattern" not in request:
            output.write(json.dumps(self._graph.card() or {}).encode())
            return {}
        pattern = dict(zip(_TRIPLE, request["pattern"], strict=True))
        for *triple, _ in self._graph.iter_quads(request["graph"] or self._rete.DEFAULT_GRAPH, **pattern):
            if any(token.startswith("<<") for token in triple):
                raise ValueError("it holds quoted triples, which no catalog does")
            output.write(f"{' '.join(triple)} .\n".encode())
        return {}

    @cached_property
    def _graph(self) -> Any:
        return self._rete.open(reader=self)

    def _query(self, request: dict[str, Any], output: _Bounded) -> dict[str, Any]:
        from pyoxigraph import QuerySolutions, Store

        # Oxigraph parses it first, so that mistakes are explained as they are for a snapshot.
        query, prefixes = request["query"], request["prefixes"]
        parsed = Store().query(query, prefixes=prefixes)
        if request.get("parse_only"):
            return {}
        if isinstance(parsed, QuerySolutions):
            # The engine computes every row before it returns one. This parses unless the query has its own LIMIT.
            with suppress(SyntaxError):
                Store().query(limited := f"{query}\nLIMIT {request['rows']}", prefixes=prefixes)
                query = limited
        found = self._graph.query_raw("".join(f"PREFIX {name}: <{iri}> " for name, iri in prefixes.items()) + query)
        if found["kind"] == "ask":
            return {"answer": found["boolean"]}
        columns = found.get("vars", _TRIPLE)
        rows = found["triples"] if "triples" in found else (map(row.get, columns) for row in found["rows"])
        for row in islice(rows, request["rows"]):
            output.write(json.dumps([token and self._cell(token) for token in row]).encode() + b"\n")
        return {"columns": columns}

    def _cell(self, token: str) -> list[str]:
        term = self._rete.Term.parse(token)
        return [term.datatype or term.kind, term.value]


def _validate(request: dict[str, Any], output: _Bounded) -> dict[str, Any]:
    """Validate N-Triples against shapes, and write the report as N-Triples."""
    import pyshacl
    import rdflib

    data = rdflib.Graph().parse(data=request["data"], format="nt")
    shapes = rdflib.Graph().parse(data=request["shapes"], format="nt")
    focus = request["focus"] and [rdflib.URIRef(iri) for iri in request["focus"]]
    _, report, text = pyshacl.validate(data, shacl_graph=shapes, inplace=True, focus_nodes=focus)
    if not isinstance(report, rdflib.Graph):
        raise ValueError(text)
    output.write(report.serialize(format="nt", encoding="utf-8"))
    return {}


def _reply(header: dict[str, Any], body: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(header | {"size": len(body)}).encode() + b"\n")
    sys.stdout.buffer.write(body)
    sys.stdout.buffer.flush()


def _serve(handler: Handler, request: dict[str, Any]) -> None:
    # The router kills a late worker. This ends one whose router has died.
    signal.setitimer(signal.ITIMER_REAL, request["timeout_s"] + _GRACE_S)
    try:
        output = _Bounded(request["max_bytes"])
        header = handler(request, output)
        body = output.getvalue()
    except _TooLarge:
        header, body = {"error": "size"}, b""
    except SyntaxError as error:
        header, body = {"error": "syntax", "message": str(error)[:1000]}, b""
    except MemoryError:
        raise
    except BaseException as error:
        # The engine panics on some malformed files, and a panic is not a subclass of Exception.
        header, body = {"error": "failed", "message": str(error)[:300]}, b""
    _reply(header, body)
    signal.setitimer(signal.ITIMER_REAL, 0)


def main() -> None:
    setup = json.loads(sys.stdin.buffer.readline())
    sys.path.append(setup["packages"])
    try:
        handler = _confined(setup)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        _reply({"error": "start", "message": str(error)})
        return
    _reply({})
    for line in sys.stdin.buffer:
        _serve(handler, json.loads(line))


if __name__ == "__main__":
    main()

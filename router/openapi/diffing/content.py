"""How the body and the replies of an operation changed."""

from collections.abc import Iterator
from typing import Any

from router.openapi import media
from router.openapi.diffing.findings import Finding, at_most, place, plain
from router.openapi.diffing.matching import match
from router.openapi.diffing.parameters import on_the_wire
from router.openapi.diffing.rules import presence
from router.openapi.diffing.sides import Sides
from router.openapi.lenient import Node, as_flag, as_list, as_text
from router.openapi.operation import OperationSpec
from router.openapi.refs import Resolver
from router.openapi.values import Body, FieldEncoding, Style

Content = dict[str, Node]
"""Media type objects, by media type."""

_PLAIN_FIELD = Style("form", explode=True)


def compare_bodies(sides: Sides, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    was, now = old.body, new.body
    for level, text in presence(was.required if was else None, now.required if now else None, request=True):
        yield level, f"`body` {text}."
    if not (was and now):
        return
    if sides.text_differs(was.description, now.description):
        yield "review", "`body` has a changed description."
    yield from _content(sides, _body_content(old, was), _body_content(new, now), "body", request=True)
    yield from _encodings(sides, was, now)
    nodes = sides.mappings(old.written[1].get("requestBody"), new.written[1].get("requestBody"))
    yield from sides.others(*nodes, {"description", "required", "content"}, "`body`")


def compare_replies(sides: Sides, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    before, after = _responses(old), _responses(new)
    old_main, new_main = (each.reply and each.reply.status.upper() for each in (old, new))
    pairs = [(status, status) for status in sorted(before.keys() & after.keys())]
    if old_main and new_main and old_main not in after:
        pairs.append((old_main, new_main))
    elif old_main and new_main and old_main != new_main:
        yield "review", f"`reply` is now that of status {plain(new_main)}, not {plain(old_main)}."
    for status in sorted(before.keys() ^ after.keys()):
        yield _status(status, added=status in after, success=status[:1] == "2" or status in (old_main, new_main))
    for status, successor in pairs:
        success = status[:1] == "2" or status == old_main
        name = "reply" if success else f"error {status.lower()}"
        suffix = f" (status {plain(status)})" if success and status != old_main else ""
        was, now = sides.mappings(before[status], after[successor])
        found = [*_content(sides, _reply_content(old, was), _reply_content(new, now), name, False, suffix)]
        # No caller is handed the data of a failure, though a manifest may test it.
        yield from found if success else ((at_most(level, "review"), text) for level, text in found)
        yield from _headers(sides, was, now, name)
        yield from sides.texts(was, now, ["description"], place(name) + suffix)
        yield from sides.others(was, now, {"description", "content", "schema", "headers"}, place(name) + suffix)


def _status(status: str, *, added: bool, success: bool) -> Finding:
    message = f"The {'success' if success else 'error'} status {plain(status.lower())} was "
    if added:
        return "review" if success else "safe", f"{message}added."
    return "breaking" if success else "safe", f"{message}removed."


def _responses(operation: OperationSpec) -> Node:
    written = operation.context.resolver.mapping(operation.written[1].get("responses"))
    return {status.upper(): node for status, node in written.items() if not status.startswith("x-")}


def _swagger_types(operation: OperationSpec, key: str) -> list[str]:
    return [as_text(name) for name in as_list(operation.written[1].get(key) or operation.context.document.get(key))]


def _declared(operation: OperationSpec, holder: Node) -> Content:
    mapping = operation.context.resolver.mapping
    return {name: mapping(node) for name, node in mapping(holder.get("content")).items()}


def _body_content(operation: OperationSpec, body: Body) -> Content:
    if (written := operation.written[1].get("requestBody")) is not None:
        return _declared(operation, operation.context.resolver.mapping(written))
    names = _swagger_types(operation, "consumes")
    if not body.declared:
        names = [name for name in names if media.kind_of(name) in ("form", "multipart")]
    return {name: {"schema": body.written_schema} for name in names or [body.media_type]}


def _reply_content(operation: OperationSpec, response: Node) -> Content:
    if "schema" not in response or response.get("content"):
        return _declared(operation, response)
    return {name: {"schema": response["schema"]} for name in _swagger_types(operation, "produces") or [media.JSON]}


def _content(sides: Sides, old: Content, new: Content, name: str, request: bool, suffix: str = "") -> Iterator[Finding]:
    old_main, new_main = media.preferred(old), media.preferred(new)
    pairs: dict[tuple[int, int], tuple[Node, Node]] = {}
    for was, now in match(sorted(old), sorted(new), (_spelling, media.essence)):
        if was is not None and now is not None:
            pairs[id(old[was].get("schema")), id(new[now].get("schema"))] = old[was], new[now]
            if _spelling(was) != _spelling(now):
                yield "review", f"The media type {plain(was)} of {place(name)} is now {plain(now)}{suffix}."
            known = {"schema", "itemSchema", *(["encoding"] if request and was == old_main else [])}
            yield from sides.others(old[was], new[now], known, place(name) + suffix)
        elif was is not None:
            covered = request and any(_covers(each, was) for each in new)
            message = f"The media type {plain(was)} of {place(name)} was removed{suffix}."
            yield "review" if covered else "breaking", message
        elif now is not None and old and now == new_main:
            yield "review", f"The media type {plain(now)} of {place(name)} was added, and is now the one used{suffix}."
        elif now is not None:
            yield "safe", f"The media type {plain(now)} of {place(name)} was added{suffix}."
    if old_main is not None and new_main is not None:
        pairs[id(old[old_main].get("schema")), id(new[new_main].get("schema"))] = old[old_main], new[new_main]
    # Several media types usually share a schema, whose changes count once against the limits.
    schemas = ((_schema(was), _schema(now)) for was, now in pairs.values())
    distinct = {(sides.old_views.of([was]), sides.new_views.of([now])): (was, now) for was, now in schemas}
    for pair in distinct.values():
        yield from sides.schemas(*pair, name, request=request, suffix=suffix)


def _schema(holder: Node) -> Any:
    if "itemSchema" not in holder:
        return holder.get("schema")
    return {"allOf": [holder.get("schema")], "type": "array", "items": holder["itemSchema"]}


def _spelling(media_type: str) -> str:
    return "".join(media_type.lower().split())


def _covers(media_range: str, media_type: str) -> bool:
    return media.essence(media_range) in ("*/*", media.essence(media_type).partition("/")[0] + "/*")


def _encodings(sides: Sides, old: Body, new: Body) -> Iterator[Finding]:
    before, after = sides.old_views.of([old.written_schema]), sides.new_views.of([new.written_schema])
    for name in sorted(old.encodings.keys() | new.encodings.keys()):
        if (name in before.properties) != (name in after.properties):
            continue
        views = sides.old_views.of(before.properties.get(name, ())), sides.new_views.of(after.properties.get(name, ()))
        was, now = (body.encodings.get(name, FieldEncoding()) for body in (old, new))
        if on_the_wire(was.style or _PLAIN_FIELD, *views) != on_the_wire(now.style or _PLAIN_FIELD, *views):
            yield "breaking", f"{place(f'body.{name}')} is written differently in the request."
        if was.declared != now.declared:
            yield "review", f"{place(f'body.{name}')} has a changed media type."


def _headers(sides: Sides, old: Node, new: Node, owner: str) -> Iterator[Finding]:
    """Callers get a reply's data alone, so that nothing here breaks them."""
    written = sides.mappings(old.get("headers"), new.get("headers"))
    before, after = ({name.lower(): node for name, node in each.items()} for each in written)
    for name in sorted(before.keys() | after.keys()):
        header = f"The header {plain(name)!r} of {place(owner)}"
        if name not in before:
            yield "safe", f"{header} was added."
        elif name not in after:
            yield "review", f"{header} was removed."
        else:
            was, now = sides.mappings(before[name], after[name])
            if not sides.sameness.holds("", _flat(sides.old.resolver, was), _flat(sides.new.resolver, now)):
                yield "review", f"{header} changed."


def _flat(resolver: Resolver, header: Node) -> Node:
    """A header as Swagger writes it, with its schema among its other keys."""
    rest = {key: value for key, value in header.items() if key not in ("schema", "required", "style", "explode")}
    return resolver.mapping(header.get("schema")) | rest | {"required": as_flag(header.get("required"))}

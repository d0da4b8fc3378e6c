"""Compares the body and the replies of two versions of one operation: statuses, media types and headers."""

from collections.abc import Hashable, Iterator
from typing import Any

from router.model.changes import Level
from router.openapi import media
from router.openapi.diffing.comparison import SpecComparison
from router.openapi.diffing.findings import AnyFinding, Finding, capped, match, place, plain
from router.openapi.diffing.keywords import compare_presence
from router.openapi.diffing.views import SchemaView
from router.openapi.inputs import swagger_media_types
from router.openapi.lenient import Node, as_flag, as_text
from router.openapi.operation import OperationSpec
from router.openapi.refs import Resolver
from router.openapi.shapes import types_of
from router.openapi.values import FieldEncoding, RequestBody, Style

Content = dict[str, Node]
"""Media type objects, by media type."""

_HEADER_KEYS = frozenset({"schema", "content", "required", "style", "explode", "collectionFormat"})
_PLAIN_FIELD = Style("form", explode=True)


def compare_bodies(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[AnyFinding]:
    was, now = old.body, new.body
    for level, text in compare_presence(was.required if was else None, now.required if now else None, request=True):
        yield level, f"`body` {text}."
    if not (was and now):
        return
    if specs.text_differs(was.description, now.description):
        yield "review", "`body` has a changed description."
    yield from _compare_content(specs, _body_content(old, was), _body_content(new, now), "body", request=True)
    yield from _compare_encodings(specs, was, now)
    nodes = specs.mappings(old.node.get("requestBody"), new.node.get("requestBody"))
    yield from specs.others(*nodes, {"description", "required", "content"}, "`body`")


def compare_replies(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[AnyFinding]:
    before, after = _responses(old), _responses(new)
    old_main, new_main = (operation.reply.status.upper() if operation.reply else None for operation in (old, new))
    pairs = [(status, status) for status in sorted(before.keys() & after.keys())]
    respelled = _respelled_statuses(before, after, old_main, new_main)
    for status, successor in respelled:
        yield "safe", f"The status {plain(status.lower())} is now described as {plain(successor.lower())}."
    pairs += respelled
    if old_main and new_main and (old_main, new_main) not in pairs:
        if old_main in after:
            yield "review", f"`reply` is now that of status {plain(new_main)}, not {plain(old_main)}."
        else:
            pairs.append((old_main, new_main))
    for status in sorted((before.keys() ^ after.keys()).difference(*respelled)):
        yield _status(status, added=status in after, success=status[:1] == "2" or status in (old_main, new_main))
    for status, successor in pairs:
        success = status[:1] == "2" or status == old_main
        name = "reply" if success else f"error {status.lower()}"
        suffix = f" (status {plain(status)})" if success and status != old_main else ""
        was, now = specs.mappings(before[status], after[successor])
        found = [*_compare_content(specs, _reply_content(old, was), _reply_content(new, now), name, False, suffix)]
        # Callers never get the data of a failure, so a change to it breaks none. A manifest may still test it.
        yield from found if success else capped(found, "review")
        headers = _compare_headers(specs, was, now, name, suffix)
        # A redirect is answered with its Location, so its headers reach the caller too.
        yield from headers if success or status[:1] == "3" else capped(headers, "review")
        yield from specs.texts(was, now, ["description"], place(name) + suffix)
        yield from specs.others(was, now, {"description", "content", "schema", "headers"}, place(name) + suffix)


def _respelled_statuses(before: Node, after: Node, old_main: str | None, new_main: str | None) -> list[tuple[str, str]]:
    """Pair each status that is gone with the range that now covers it, and each range with the statuses it became."""
    gone, added = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    pairs = [(status, f"{status[:1]}XX") for status in gone if f"{status[:1]}XX" in after]
    pairs += [(f"{status[:1]}XX", status) for status in added if f"{status[:1]}XX" in gone]
    if old_main in gone and new_main and "DEFAULT" in (old_main, new_main):
        pairs.append((old_main, new_main))
    return pairs


def _status(status: str, *, added: bool, success: bool) -> Finding:
    message = f"The {'success' if success else 'error'} status {plain(status.lower())} was "
    if added:
        return "review" if success else "safe", f"{message}added."
    return "breaking" if success else "safe", f"{message}removed."


def _responses(operation: OperationSpec) -> Node:
    return {status.upper(): node for status, node in operation.responses.items() if not status.startswith("x-")}


def _declared(operation: OperationSpec, holder: Node) -> Content:
    mapping = operation.context.resolver.mapping
    return {name: mapping(node) for name, node in mapping(holder.get("content")).items()}


def _body_content(operation: OperationSpec, body: RequestBody) -> Content:
    if (written := operation.node.get("requestBody")) is not None:
        return _declared(operation, operation.context.resolver.mapping(written))
    names = swagger_media_types(operation.context.document, operation.node, "consumes")
    if not body.declared:
        names = [name for name in names if media.kind_of(name) in ("form", "multipart")]
    return {name: {"schema": body.written_schema} for name in names or [body.media_type]}


def _reply_content(operation: OperationSpec, response: Node) -> Content:
    if "schema" not in response or response.get("content"):
        return _declared(operation, response)
    names = swagger_media_types(operation.context.document, operation.node, "produces")
    return {name: {"schema": response["schema"]} for name in names or [media.JSON]}


def _compare_content(
    specs: SpecComparison, old: Content, new: Content, name: str, request: bool, suffix: str = ""
) -> Iterator[AnyFinding]:
    old_main, new_main = media.preferred(old), media.preferred(new)
    pairs: dict[tuple[int, int], tuple[Node, Node]] = {}
    for was, now in _match_media_types(old, new):
        if was is not None and now is not None:
            pairs[id(old[was].get("schema")), id(new[now].get("schema"))] = old[was], new[now]
            if _spelling(was) != _spelling(now):
                level = _level_of_new_type(was, now, specs.old_views.of([old[was].get("schema")]), request)
                yield level, f"The media type {plain(was)} of {place(name)} is now {plain(now)}{suffix}."
            known = {"schema", "itemSchema", *(["encoding"] if request and was == old_main else [])}
            yield from specs.others(old[was], new[now], known, place(name) + suffix)
        elif was is not None:
            yield "breaking", f"The media type {plain(was)} of {place(name)} was removed{suffix}."
        elif now is not None and old and now == new_main:
            yield "review", f"The media type {plain(now)} of {place(name)} was added, and is now the one used{suffix}."
        elif now is not None:
            yield "safe", f"The media type {plain(now)} of {place(name)} was added{suffix}."
    if old_main is not None and new_main is not None:
        pairs[id(old[old_main].get("schema")), id(new[new_main].get("schema"))] = old[old_main], new[new_main]
    # Several media types usually share a schema, whose changes count once against the limits.
    schemas = ((_content_schema(was), _content_schema(now)) for was, now in pairs.values())
    distinct = {(specs.old_views.of([was]), specs.new_views.of([now])): (was, now) for was, now in schemas}
    for pair in distinct.values():
        yield from specs.schemas(*pair, name, request=request, suffix=suffix)


def _match_media_types(old: Content, new: Content) -> list[tuple[str | None, str | None]]:
    """Pair media types by name. One that is gone is paired with a range that covers it, or a type that it covered."""
    pairs = []
    for was, now in match(sorted(old), sorted(new), (_spelling, media.essence)):
        if was is not None and now is None:
            narrower = media.preferred(name for name in new if _covers(was, name))
            now = narrower or max((name for name in new if _covers(name, was)), default=None)
        pairs.append((was, now))
    taken = {now for was, now in pairs if was is not None}
    return [(was, now) for was, now in pairs if was is not None or now not in taken]


def _level_of_new_type(was: str, now: str, schema: SchemaView, request: bool) -> Level:
    """Rate a media type that is written another way, by whether the data is still sent or read in the same form."""
    if media.essence(was) == media.essence(now):
        return "review"
    binary = "binary" in schema.rules.get("format", ())
    before, after = (media.concrete(name, binary=binary) for name in (was, now))
    same_form = media.kind_of(before) == media.kind_of(after)
    if _covers(was, now):
        return "safe" if same_form else "breaking" if request else "review"
    return "safe" if same_form and request else "review"


def _content_schema(holder: Node) -> Any:
    if "itemSchema" not in holder:
        return holder.get("schema")
    return {"allOf": [holder.get("schema")], "type": "array", "items": holder["itemSchema"]}


def _spelling(media_type: str) -> str:
    return "".join(media_type.lower().split())


def _covers(media_range: str, media_type: str) -> bool:
    return media.essence(media_range) in ("*/*", media.essence(media_type).partition("/")[0] + "/*")


def _compare_encodings(specs: SpecComparison, old: RequestBody, new: RequestBody) -> Iterator[Finding]:
    before, after = specs.old_views.of([old.written_schema]), specs.new_views.of([new.written_schema])
    for name in sorted(old.encodings.keys() | new.encodings.keys()):
        if (name in before.properties) != (name in after.properties):
            continue
        views = specs.old_views.of(before.properties.get(name, ())), specs.new_views.of(after.properties.get(name, ()))
        was, now = (body.encodings.get(name, FieldEncoding()) for body in (old, new))
        if on_the_wire(was.style or _PLAIN_FIELD, *views) != on_the_wire(now.style or _PLAIN_FIELD, *views):
            yield "breaking", f"{place(f'body.{name}')} is written differently in the request."
        if was.declared != now.declared:
            yield "review", f"{place(f'body.{name}')} has a changed media type."


def _compare_headers(specs: SpecComparison, old: Node, new: Node, owner: str, suffix: str) -> Iterator[AnyFinding]:
    """Compare reply headers as a reply's fields are compared, since callers are handed both."""
    written = specs.mappings(old.get("headers"), new.get("headers"))
    before, after = ({name.lower(): node for name, node in headers.items()} for headers in written)
    for name in sorted(before.keys() | after.keys()):
        was, now = specs.mappings(before.get(name), after.get(name))
        had = as_flag(was.get("required")) if name in before else None
        has = as_flag(now.get("required")) if name in after else None
        header = f"{owner} header {name}"
        found: list[AnyFinding] = [
            (level, f"The header {plain(name)!r} of {place(owner)} {text}{suffix}.")
            for level, text in compare_presence(had, has, request=False)
        ]
        if name in before and name in after and not specs.equivalence.holds("", was, now):
            schemas = _header_schema(specs.old.resolver, was), _header_schema(specs.new.resolver, now)
            found += specs.schemas(*schemas, header, request=False, suffix=suffix)
            if _header_form(specs.old.resolver, was) != _header_form(specs.new.resolver, now):
                found.append(("breaking", f"{place(header)} is written differently{suffix}."))
        # OpenAPI ignores a declared Content-Type header, for which the media types speak.
        yield from capped(found, "review") if name == "content-type" else found


def _header_schema(resolver: Resolver, header: Node) -> Node:
    """Return a header as one schema. Swagger writes the schema's keywords among the header's own."""
    holders = [header, *map(resolver.mapping, resolver.mapping(header.get("content")).values())]
    own = {key: value for key, value in header.items() if key not in _HEADER_KEYS}
    return own | {"allOf": [holder.get("schema") for holder in holders]}


def _header_form(resolver: Resolver, header: Node) -> Hashable:
    """Return what decides how a header's value is written out."""
    exploded = as_flag(header.get("explode")) and "object" in types_of(resolver.mapping(header.get("schema")))
    kinds = frozenset(map(media.kind_of, resolver.mapping(header.get("content")))) - {"text"}
    return kinds, exploded, as_text(header.get("collectionFormat")) or "csv"


def on_the_wire(style: Style, *views: SchemaView) -> Hashable:
    """Return the part of a style that shows in a request. Dialects' defaults differ only for lists and objects."""
    name = "form" if style.name in ("spaceDelimited", "pipeDelimited") else style.name
    if all(view.may_be("array") or view.may_be("object") for view in views) and any(
        view.types or view.groups for view in views
    ):
        return name, style.allow_reserved, style.explode or style.separator
    return name, style.allow_reserved

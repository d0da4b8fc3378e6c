"""Compares two versions of one operation: its parameters, body, replies and annotations."""

from collections.abc import Hashable, Iterator
from typing import Any

from router.openapi import media
from router.openapi.context import operations_in
from router.openapi.diffing.comparison import SpecComparison
from router.openapi.diffing.findings import Finding, at_most, listed, match, place, plain
from router.openapi.diffing.schemas import compare_presence
from router.openapi.diffing.views import SchemaView
from router.openapi.inputs import Place, place_of
from router.openapi.lenient import Node, as_flag, as_list, as_text
from router.openapi.operation import OperationSpec
from router.openapi.refs import Resolver
from router.openapi.values import PLACEHOLDER, FieldEncoding, Parameter, RequestBody, Style, parameter_name

_PARAMETER_KEYS = frozenset(
    {"name", "in", "required", "description", "schema", "content", "deprecated"}
    | {"style", "explode", "allowReserved", "collectionFormat"}
)


def compare_parameters(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    old_nodes, new_nodes = _parameter_nodes(old), _parameter_nodes(new)
    same_path = old.template.identity() == new.template.identity()
    renamed = dict(zip(_placeholders(old), _placeholders(new), strict=True)) if same_path else {}
    before = [(_place(entry, renamed), entry) for entry in sorted(old.parameters, key=_place)]
    after = [(_place(entry), entry) for entry in sorted(new.parameters, key=_place)]
    for left, right in match(before, after, [lambda entry: entry[0]]):
        was, now = left and left[1], right and right[1]
        name = next(entry.argument for entry in (was, now) if entry)
        for level, text in compare_presence(was.required if was else None, now.required if now else None, request=True):
            yield level, f"The parameter {place(name)} {text}."
        if was and now:
            yield from _compare_parameter(specs, was, now)
            yield from _compare_other_keys(specs, old_nodes.get(_place(was), {}), new_nodes.get(_place(now), {}), name)
    yield from _compare_unsent(specs, _unsent_nodes(old_nodes, old), _unsent_nodes(new_nodes, new))


def on_the_wire(style: Style, *views: SchemaView) -> Hashable:
    """Return the part of a style that shows in a request. Dialects' defaults differ only for lists and objects."""
    name = "form" if style.name in ("spaceDelimited", "pipeDelimited") else style.name
    if all(view.may_be("array") or view.may_be("object") for view in views) and any(
        view.types or view.groups for view in views
    ):
        return name, style.allow_reserved, style.explode or style.separator
    return name, style.allow_reserved


def _compare_parameter(specs: SpecComparison, old: Parameter, new: Parameter) -> Iterator[Finding]:
    name = place(old.argument)
    if old.argument != new.argument:
        # Either a placeholder has a new name, a header is spelt otherwise, or a name now clashes with another.
        message = f"The parameter {name} is now passed as {place(new.argument)}."
        yield "breaking" if old.name == new.name and new.argument != new.name else "review", message
    if specs.text_differs(old.description, new.description):
        yield "review", f"{name} has a changed description."
    views = specs.old_views.of([old.written_schema]), specs.new_views.of([new.written_schema])
    if (old.media_type, on_the_wire(old.style, *views)) != (new.media_type, on_the_wire(new.style, *views)):
        yield "breaking", f"The parameter {name} is written differently in the request."
    yield from specs.schemas(_parameter_schema(old), _parameter_schema(new), old.argument, request=True)


def _parameter_schema(parameter: Parameter) -> Any:
    """Return a parameter's schema without `deprecated`, which in Swagger belongs to the parameter."""
    schema = parameter.written_schema
    if isinstance(schema, dict) and "deprecated" in schema:
        return {key: value for key, value in schema.items() if key != "deprecated"}
    return schema


def _compare_other_keys(specs: SpecComparison, old: Node, new: Node, name: str) -> Iterator[Finding]:
    was, now = (
        as_flag(node.get("deprecated")) or as_flag(context.resolver.mapping(node.get("schema")).get("deprecated"))
        for node, context in ((old, specs.old), (new, specs.new))
    )
    if was != now:
        yield "review" if now else "safe", f"{place(name)} is {'now' if now else 'no longer'} deprecated."
    yield from specs.others(_own_keys(old), _own_keys(new), _PARAMETER_KEYS, place(name))


def _own_keys(node: Node) -> Node:
    return node if "schema" in node or "content" in node else {"allowEmptyValue": node.get("allowEmptyValue")}


def _compare_unsent(specs: SpecComparison, old: dict[Place, Node], new: dict[Place, Node]) -> Iterator[Finding]:
    """Compare parameters that no caller passes, such as Authorization. The provider may still care about them."""
    for key in sorted(old.keys() | new.keys()):
        was, now = old.get(key, {}), new.get(key, {})
        name = as_text((was or now).get("name")) or key[1] or "?"
        schemas = (
            node.get("schema", {word: value for word, value in node.items() if word not in _PARAMETER_KEYS})
            for node in (was, now)
        )
        if (
            (key in old) != (key in new)
            or as_flag(was.get("required")) != as_flag(now.get("required"))
            or specs.text_differs(was.get("description"), now.get("description"))
            or not specs.equivalence.holds("schema", *schemas)
        ):
            verb = "was added" if key not in old else "changed" if key in new else "was removed"
            yield "review", f"The parameter {place(name)}, which callers do not pass, {verb}."


def _parameter_nodes(operation: OperationSpec) -> dict[Place, Node]:
    resolver, found = operation.context.resolver, {}
    for level in operation.written:
        for entry in as_list(resolver.follow(level.get("parameters"))):
            node = resolver.mapping(entry) or (entry if isinstance(entry, dict) else {})
            location, name = as_text(node.get("in")).lower(), as_text(node.get("name", node.get("$ref"))).strip()
            if location not in ("body", "formdata"):
                found[place_of(location, parameter_name(name) if location == "path" else name)] = node
    return found


def _unsent_nodes(nodes: dict[Place, Node], operation: OperationSpec) -> dict[Place, Node]:
    sent = set(map(_place, operation.parameters))
    return {key: node for key, node in nodes.items() if key not in sent}


def _place(parameter: Parameter, renamed: dict[str, str] | None = None) -> Place:
    if renamed and parameter.location == "path":
        return "path", renamed.get(parameter.name, parameter.name)
    return place_of(parameter.location, parameter.name)


def _placeholders(operation: OperationSpec) -> list[str]:
    template = operation.template
    written = PLACEHOLDER.findall(template.path + "?" + "&".join(sorted(template.query)))
    return list(map(parameter_name, written))


Content = dict[str, Node]
"""Media type objects, by media type."""

_PLAIN_FIELD = Style("form", explode=True)


def compare_bodies(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    was, now = old.body, new.body
    for level, text in compare_presence(was.required if was else None, now.required if now else None, request=True):
        yield level, f"`body` {text}."
    if not (was and now):
        return
    if specs.text_differs(was.description, now.description):
        yield "review", "`body` has a changed description."
    yield from _compare_content(specs, _body_content(old, was), _body_content(new, now), "body", request=True)
    yield from _compare_encodings(specs, was, now)
    nodes = specs.mappings(old.written[1].get("requestBody"), new.written[1].get("requestBody"))
    yield from specs.others(*nodes, {"description", "required", "content"}, "`body`")


def compare_replies(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    before, after = _responses(old), _responses(new)
    old_main, new_main = (operation.reply and operation.reply.status.upper() for operation in (old, new))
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
        was, now = specs.mappings(before[status], after[successor])
        found = [*_compare_content(specs, _reply_content(old, was), _reply_content(new, now), name, False, suffix)]
        # No caller is handed the data of a failure, though a manifest may test it.
        yield from found if success else ((at_most(level, "review"), text) for level, text in found)
        yield from _compare_headers(specs, was, now, name)
        yield from specs.texts(was, now, ["description"], place(name) + suffix)
        yield from specs.others(was, now, {"description", "content", "schema", "headers"}, place(name) + suffix)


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


def _body_content(operation: OperationSpec, body: RequestBody) -> Content:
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


def _compare_content(
    specs: SpecComparison, old: Content, new: Content, name: str, request: bool, suffix: str = ""
) -> Iterator[Finding]:
    old_main, new_main = media.preferred(old), media.preferred(new)
    pairs: dict[tuple[int, int], tuple[Node, Node]] = {}
    for was, now in match(sorted(old), sorted(new), (_spelling, media.essence)):
        if was is not None and now is not None:
            pairs[id(old[was].get("schema")), id(new[now].get("schema"))] = old[was], new[now]
            if _spelling(was) != _spelling(now):
                yield "review", f"The media type {plain(was)} of {place(name)} is now {plain(now)}{suffix}."
            known = {"schema", "itemSchema", *(["encoding"] if request and was == old_main else [])}
            yield from specs.others(old[was], new[now], known, place(name) + suffix)
        elif was is not None:
            covered = request and any(_covers(media_range, was) for media_range in new)
            message = f"The media type {plain(was)} of {place(name)} was removed{suffix}."
            yield "review" if covered else "breaking", message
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


def _compare_headers(specs: SpecComparison, old: Node, new: Node, owner: str) -> Iterator[Finding]:
    """Compare reply headers. Callers get only a reply's data, so no change here is breaking."""
    written = specs.mappings(old.get("headers"), new.get("headers"))
    before, after = ({name.lower(): node for name, node in headers.items()} for headers in written)
    for name in sorted(before.keys() | after.keys()):
        header = f"The header {plain(name)!r} of {place(owner)}"
        if name not in before:
            yield "safe", f"{header} was added."
        elif name not in after:
            yield "review", f"{header} was removed."
        else:
            was, now = specs.mappings(before[name], after[name])
            if not specs.equivalence.holds("", _flat(specs.old.resolver, was), _flat(specs.new.resolver, now)):
                yield "review", f"{header} changed."


def _flat(resolver: Resolver, header: Node) -> Node:
    """A header as Swagger writes it, with its schema among its other keys."""
    rest = {key: value for key, value in header.items() if key not in ("schema", "required", "style", "explode")}
    return resolver.mapping(header.get("schema")) | rest | {"required": as_flag(header.get("required"))}


_SHARED = frozenset({"summary", "description", "parameters", "servers"})
_OPERATION_KEYS = _SHARED | {"operationId", "tags", "deprecated", "requestBody", "responses", "security"}
_SWAGGER = frozenset({"consumes", "produces", "schemes"})


def compare_operations(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    if (old.method, old.template.identity()) != (new.method, new.template.identity()):
        yield "breaking", f"The operation moved to {new.method} {plain(new.path, 1000)}."
    if old.operation_id != new.operation_id:
        was, now = (plain(operation.operation_id or "none") for operation in (old, new))
        yield "safe", f"The operationId changed from {was} to {now}."
    if new.deprecated and not old.deprecated:
        yield "review", "The operation is now deprecated."
    if old.deprecated and not new.deprecated:
        yield "safe", "The operation is no longer deprecated."
    yield from _annotations(specs, old, new)
    yield from compare_parameters(specs, old, new)
    yield from compare_bodies(specs, old, new)
    yield from compare_replies(specs, old, new)
    yield from specs.others(old.written[1], new.written[1], _OPERATION_KEYS | _SWAGGER, "the operation")
    yield from specs.others(_rest_of_path(old), _rest_of_path(new), _SHARED, "the path")


def _annotations(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    was, now = ({"summary": operation.summary, "description": operation.description} for operation in (old, new))
    yield from specs.texts(was, now, was, "the operation")
    if set(old.tags) != set(new.tags):
        yield "review", f"The tags changed from {listed(old.tags)} to {listed(new.tags)}."
    # A manifest can bind an argument to one of these, so the impact report has to hear of them.
    for key, value in sorted(old.extensions.items()):
        if not isinstance(value, dict | list) and value != new.extensions.get(key):
            yield "safe", f"The extension {plain(key)!r} {'changed' if key in new.extensions else 'was removed'}."


def _rest_of_path(operation: OperationSpec) -> Node:
    item = operation.written[0]
    methods = {*operations_in(item), "ADDITIONALOPERATIONS"}
    return {key: value for key, value in item.items() if key.upper() not in methods}

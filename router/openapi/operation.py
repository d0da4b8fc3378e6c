"""One operation of a spec."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from router.exact import exactjson
from router.openapi import media
from router.openapi.context import Security, SpecContext, operations_in, read_security, read_servers, swagger_servers
from router.openapi.inputs import swagger_media_types
from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_text
from router.openapi.refs import AZURE_PATHS, tokens_of
from router.openapi.validation import ArgumentValidator, ReplyValidator
from router.openapi.values import DeclaredResponse, Link, Parameter, PathTemplate


class OperationSpec:
    """What a spec says about one method on one path. Treat it as read-only."""

    def __init__(self, context: SpecContext, method: str, path: str, path_item: Node, written: Any) -> None:
        self.context = context
        self.method = method
        self.path = path
        """The key as written, with any fixed query or fragment."""
        self.template = context.template(path)
        self.path_item = path_item
        self._written = written
        self.node = node = context.resolver.mapping(written)
        """The Operation Object, as the document has it."""
        self.responses = context.resolver.mapping(node.get("responses"))
        """The Response Objects by status. Each may still be a reference."""
        self.operation_id = as_text(node.get("operationId")).strip() or None
        self.summary = self._prose("summary")
        self.description = self._prose("description")
        self.tags = tuple(name for tag in as_list(node.get("tags")) if (name := _tag_name(tag)))
        self.deprecated = as_flag(node.get("deprecated"))
        self.extensions: Mapping[str, Any] = {key: value for key, value in node.items() if key[:2] == "x-"}
        self._inputs = context.inputs.read(self.template, path_item, node)
        self.parameters = self._inputs.parameters
        self.body = self._inputs.body
        self.servers = self._servers()
        self.security = self._security()
        """Alternatives, each of schemes needed together. None if the spec is silent; empty for `[]`."""
        self._successes = self._success_responses()
        self.reply = self._reply()
        self.validators: dict[int, ArgumentValidator] = {}
        """By the id of a parameter's or a body's schema, and compiled at the first call that needs each."""
        self._reply_checks: dict[tuple[str, str | None], ReplyValidator] = {}

    def __repr__(self) -> str:
        return f"<OperationSpec {self.method} {self.path}>"

    @property
    def key(self) -> str:
        """The identity of the operation across versions. It is unique within a spec."""
        identity = self.template.identity()
        for path in self.context.equivalent_paths.get(identity, ()):
            if path == self.path:
                break
            if self.method in operations_in(self.context.resolver.mapping(self.context.paths[path])):
                return f"{self.method} {identity} {self.path}"
        return f"{self.method} {identity}"

    @property
    def levels(self) -> tuple[Node, Node]:
        """The path item and the operation, which can each declare parameters and servers."""
        return self.path_item, self.node

    @property
    def warnings(self) -> tuple[str, ...]:
        """The flaws that were worked around. The first use checks all the document's references."""
        found = sorted(self.context.resolver.faults_under([self._written, self.path_item.get("parameters")]))
        if not isinstance(self._written, dict):
            found.append("The operation is not a mapping, so nothing is known of it but its path.")
        unknown = {item.name for option in self.security or () for item in option} - set(self.context.schemes)
        found += [f"The security scheme {name!r} is not defined." for name in sorted(unknown)]
        if self.path in self.context.azure_paths:
            named = {pair.partition("=")[0] for pair in PathTemplate.parse(self.path).query}
            unsent = sorted(named - {item.name for item in self.parameters})
            found += [f"{name!r} in its `{AZURE_PATHS}` key is not a parameter, and is not sent." for name in unsent]
        return (*found, *dict.fromkeys(self._inputs.warnings))

    @property
    def links(self) -> tuple[Link, ...]:
        resolver = self.context.resolver
        declared = (resolver.mapping(node["links"]) for node in self._successes.values() if "links" in node)
        links = (_link(resolver.mapping(link)) for by_name in declared for link in by_name.values())
        return tuple(link for link in links if link.operation_id or link.path)

    @cached_property
    def accept(self) -> str | None:
        """The Accept header that fits the declared successes."""
        content = (self.context.resolver.mapping(node.get("content")) for node in self._successes.values())
        return media.accept_header([name for by_type in content for name in by_type] or self._produces())

    @cached_property
    def reply_types(self) -> Mapping[str, Any]:
        """The media types or ranges that a caller may ask for, each with its schema as written."""
        mapping, usual = self.context.resolver.mapping, self.reply and self.reply.written_schema
        contents = [mapping(node.get("content")) for node in reversed(self._successes.values())]
        offered = {name: mapping(entry).get("schema") for content in contents for name, entry in content.items()}
        offered = offered or dict.fromkeys(self._produces(), usual)
        # Some specs list the types only as the values of a parameter.
        written = (self.context.resolver.follow(level.get("parameters")) for level in self.levels)
        for node in (mapping(entry) for entries in written for entry in as_list(entries)):
            if node.get("in") == "header" and as_text(node.get("name")).lower() == "accept":
                listed = self.context.shapes.of(node.get("schema", node)).choices
                offered = dict.fromkeys(map(as_text, listed or ([] if offered else ["*/*"]))) | offered
        return offered

    @cached_property
    def streams(self) -> bool:
        """Whether a success may be a stream of events."""
        return any(map(media.is_stream, self.reply_types))

    def declares(self, status: int) -> bool:
        """Tell whether the spec lists this exact status among the replies."""
        return str(status) in self.responses

    def drift(self, status: int, media_type: str | None, data: Any) -> list[str]:
        """Describe how a successful reply departs from its schema. No value of the reply is quoted."""
        kind = media.kind_of((media_type or "").partition(",")[0])
        if kind not in ("json", "any") or data is None or isinstance(data, bytes) or not 200 <= status < 300:
            return []
        if media.is_stream(media_type or ""):
            return []
        try:
            check = self._reply_check(status, media.essence(media_type or ""))
            return check.notes(data) if check else []
        except Exception:
            # The provider has acted, so a failure of this check must not stop the outcome from being recorded.
            return []

    def body_fields(self) -> tuple[str, ...]:
        """List property names of the request body for search, breadth first and up to a limit."""
        return self.context.shapes.field_names(self.body.written_schema) if self.body else ()

    def reply_fields(self) -> tuple[str, ...]:
        """List property names of the success reply for search, breadth first and up to a limit."""
        return self.context.shapes.field_names(self.reply.written_schema) if self.reply else ()

    def reply_schema_names(self) -> tuple[str, ...]:
        """Name the schemas that the success reply is, lists, or wraps in a small envelope."""
        return self.context.shapes.schema_names(self.reply.written_schema) if self.reply else ()

    def argument_for(self, name: str) -> str | None:
        """Return the `argument` of the one parameter called `name` or `location.name`, or else None."""
        for parameter in self.parameters:
            if parameter.argument == name:
                return name
        matches = [parameter for parameter in self.parameters if _answers_to(parameter, name)]
        return matches[0].argument if len(matches) == 1 and name != "body" else None

    def _reply_check(self, status: int, media_type: str) -> ReplyValidator | None:
        declared = next((key for key in (str(status), "2XX", "2xx", "default") if key in self._successes), None)
        if declared is None:
            return None
        holder, mapping = self._successes[declared], self.context.resolver.mapping
        content = mapping(holder.get("content"))
        offered = [name for name in content if media.kind_of(name) in ("json", "any")]
        chosen = media.preferred([name for name in offered if media.essence(name) == media_type] or offered)
        schema = (mapping(content[chosen]) if chosen else holder).get("schema")
        if not schema or self.context.shapes.of(schema).is_binary:
            return None
        if (declared, chosen) not in self._reply_checks:
            self._reply_checks[declared, chosen] = ReplyValidator(schema, self.context)
        return self._reply_checks[declared, chosen]

    def _prose(self, key: str) -> str:
        written = self.node.get(key) or self.path_item.get(key)
        return (written if isinstance(written, str) else as_text(self.context.resolver.follow(written))).strip()

    def _servers(self) -> tuple[str, ...]:
        for level in (self.node, self.path_item):
            if "servers" in level and (servers := read_servers(self.context.resolver, level["servers"])):
                return servers
        if self.node.get("schemes") and self.context.dialect == "2.0":
            return swagger_servers(self.context.document, self.node["schemes"])
        return self.context.servers

    def _security(self) -> Security | None:
        written = self.context.resolver.follow(self.node.get("security"))
        return self.context.security if written is None else read_security(written, self.context.schemes)

    def _success_responses(self) -> dict[str, Node]:
        statuses = sorted(status for status in self.responses if status[:1] == "2")
        if not statuses and "default" in self.responses:
            statuses = ["default"]
        return {status: self.context.resolver.mapping(self.responses[status]) for status in statuses}

    def _produces(self) -> list[str]:
        return swagger_media_types(self.context.document, self.node, "produces")

    def _reply(self) -> DeclaredResponse | None:
        """Pick the first success response that has content, or else the first of all."""
        if not self._successes:
            return None
        filled = (status for status, node in self._successes.items() if node.get("content") or "schema" in node)
        status = next(filled, next(iter(self._successes)))
        node = holder = self._successes[status]
        content = self.context.resolver.mapping(node.get("content"))
        media_type = media.preferred(content or (self._produces() if "schema" in node else ()))
        if content:
            holder = self.context.resolver.mapping(content.get(media_type or ""))
        return DeclaredResponse(
            status=status,
            media_type=media_type,
            description=as_text(node.get("description")),
            written_schema=holder.get("schema", holder.get("itemSchema")),
        )


def _answers_to(parameter: Parameter, name: str) -> bool:
    forms = (parameter.name, f"{parameter.location}.{parameter.name}")
    if parameter.location == "header":
        return name.lower() in (forms[0].lower(), forms[1].lower())
    return name in forms


def _tag_name(tag: Any) -> str:
    return as_text(tag.get("name") if isinstance(tag, dict) else tag).strip()


def _link(node: Node) -> Link:
    ref = as_text(node.get("operationRef"))
    tokens = tokens_of(ref) if ref.startswith("#/paths/") else []
    parameters = {
        name: value if isinstance(value, str) else exactjson.text(value)
        for name, value in as_mapping(node.get("parameters")).items()
    }
    return Link(
        operation_id=as_text(node.get("operationId")) or None,
        method=tokens[-1].upper() if len(tokens) > 2 else None,
        path=tokens[1] if len(tokens) > 2 else None,
        parameters=parameters,
    )

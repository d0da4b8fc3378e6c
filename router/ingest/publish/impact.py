"""Works out what a new spec would break in the old manifest, and which agents called the operations that change."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import select

from router.audit.rows import sealed_or_not
from router.catalog import ids
from router.catalog.ids import address_of
from router.catalog.versions import bound_name
from router.config import templates
from router.config.manifest import FullOperationConfig, Manifest
from router.ingest.load import manifest_checks, schema_paths
from router.ingest.load.schema_paths import Keys
from router.model.changes import Change
from router.model.errors import first_few
from router.model.results import Operation
from router.model.vocabulary import Vocabulary
from router.openapi import OperationSpec, Spec
from router.runtime.batches import batches
from router.store.audit_tables import audit_records
from router.store.database import Database

_IDS_AT_ONCE = 500
_FieldUse = tuple[str, Keys]
"""A part of the manifest, and keys that it reads. They start at `reply`, or at `arguments`."""


def broken_entries(manifest: Manifest, old: Spec, new: Spec | None, vocabulary: Vocabulary) -> list[str]:
    """Return what fits `old` and not `new`, which is None for a retired API. Entries must be keyed by address."""
    operations = old.operations()
    successors = successors_of(operations, new.operations() if new else [])
    found: dict[str, list[str]] = {}
    for before in operations:
        address = address_of(before)
        if after := successors.get(address):
            problems = list(_new_problems(manifest.config_for(before.method, before.path), before, after, vocabulary))
        else:
            problems = list(_lost(manifest.operations.get(address)))
        for problem in dict.fromkeys(problems):
            found.setdefault(problem, []).append(f"`{address}`")
    return [f"{first_few(addresses)}: {problem}" for problem, addresses in found.items()]


def stale_keys(manifest: Manifest, old: Spec, new: Spec) -> list[str]:
    """Return a message for each `operations` key whose operation now has another path or operationId."""
    before, after = old.operations(), new.operations()
    successors, fitting = successors_of(before, after), manifest_checks.address_by_key(manifest, after)
    return [
        f"`operations` names `{key}`, which is now `{address_of(successors[address])}`."
        for key, address in manifest_checks.address_by_key(manifest, before).items()
        if key not in fitting and address in successors
    ]


def affected_agents(
    database: Database, operations: Sequence[Operation], changes: Sequence[Change]
) -> dict[str, tuple[str, ...]]:
    """Return who called each operation that has an unsafe change, by address. A broken API affects all."""
    touched = {change.operation for change in changes if change.level != "safe"}
    whole = any(change.level == "breaking" and change.operation is None for change in changes)
    addresses = {op.id: address_of(op) for op in operations if whole or address_of(op) in touched}
    columns = audit_records.c
    found: dict[str, set[str]] = {}
    for batch in batches(list(addresses), _IDS_AT_ONCE):
        # The kind is tested here: in the query, SQLite might choose its index and read every call.
        query = select(columns.operation, columns.agent, columns.kind).distinct()
        query = query.where(columns.operation.in_(batch))
        with database.read() as connection:
            rows = connection.execute(sealed_or_not(query)).all()
        for operation, agent, kind in rows:
            if kind == "intent" and agent:
                found.setdefault(addresses[operation], set()).add(agent)
    return {address: tuple(sorted(names)) for address, names in sorted(found.items())}


def successors_of(old: Sequence[OperationSpec], new: Sequence[OperationSpec]) -> dict[str, OperationSpec]:
    """Map each old address to the new operation that would keep its id."""
    known = {address_of(op): ids.identity_of(op) for op in old}
    names, _ = ids.assign([ids.identity_of(op) for op in new], known, {})
    return {name: op for name, op in zip(names, new, strict=True) if name in known}


def _lost(own: FullOperationConfig | None) -> Iterator[str]:
    if own is not None:
        parts = [
            *(f"`provides` {name}" for name in own.provides),
            *(f"`bind` {name}" for name in own.bind),
            *(f"the fact `{name}`" for name in own.facts),
            *(["`pagination`"] if own.pagination else []),
            *(f"the audit field `{name}`" for name in own.audit_fields),
        ]
        yield f"the operation is gone, and with it {', '.join(parts) or 'its entry under `operations`'}."


def _new_problems(
    config: FullOperationConfig, before: OperationSpec, after: OperationSpec, vocabulary: Vocabulary
) -> Iterator[str]:
    known = set(manifest_checks.mapping_problems(config, before, vocabulary))
    yield from (
        problem for problem in manifest_checks.mapping_problems(config, after, vocabulary) if problem not in known
    )
    yield from _binding_problems(config, before, after)
    for name, provision in config.provides.items():
        given = {keys[2] for _, keys in _body_reads("", config.bind, provision.arguments) if len(keys) > 2}
        for field in sorted(_required_fields(after) - _required_fields(before) - given):
            yield f"`provides` {name}: `arguments` must give `body.{field}`, which the operation now requires."
    reported: set[_FieldUse] = set()
    for what, keys in _reads(config):
        outer = any((what, keys[:end]) in reported for end in range(1, len(keys)))
        if not outer and (problem := _field_change(keys, before, after)):
            reported.add((what, keys))
            yield f"{what} uses {problem}."


def _binding_problems(config: FullOperationConfig, before: OperationSpec, after: OperationSpec) -> Iterator[str]:
    for name, template in config.bind.items():
        if not bound_name(before, name):
            continue
        if not bound_name(after, name) or (before.argument_for(name) and not after.argument_for(name)):
            yield f"`bind` names `{name}`, which is no longer a parameter."
        for extension in before.extensions.keys() - after.extensions.keys():
            if _uses(template, f"operation.{extension}"):
                yield f"`bind` {name} uses `{extension}`, which the operation no longer has."
    header = f"header.{config.idempotency_header}"
    if config.idempotency_header and before.argument_for(header) and not after.argument_for(header):
        yield f"`idempotency_header` names `{config.idempotency_header}`, which is no longer a parameter."


def _uses(template: Any, placeholder: str) -> bool:
    try:
        return placeholder in templates.placeholders(template)
    except ValueError:
        return False


def _required_fields(operation: OperationSpec) -> set[str]:
    body = operation.body
    return operation.context.shapes.of(body.written_schema).required if body and body.required else set()


def _reads(config: FullOperationConfig) -> Iterator[_FieldUse]:
    def of(what: str, expression: str | None, start: Keys | None = ("reply",)) -> Iterator[_FieldUse]:
        return ((what, keys) for keys in (schema_paths.reads(expression, start)[0] if expression else ()))

    for name, provision in config.provides.items():
        what = f"`provides` {name}"
        yield from _body_reads(what, {}, provision.arguments)
        yield what, ("reply",)
        yield from of(what, provision.each)
        item = schema_paths.reads(provision.each or "@", ("reply",))[1]
        for expression in provision.result.values():
            yield from of(what, expression, item)
    yield from _body_reads("`bind`", config.bind, {})
    for name, fact in config.facts.items():
        for expression in fact.expressions:
            yield from of(f"the fact `{name}`", expression, ("arguments",))
    if paging := config.pagination:
        yield "`pagination`", ("reply", *(paging.items.split(".") if paging.items else ()))
        yield from _body_reads("`pagination`", {paging.argument or "": None}, {})
        for place in (paging.next, paging.more, paging.total_pages, paging.total_items):
            yield from of("`pagination`", place)
    for name, expression in config.audit_fields.items():
        yield from of(f"the audit field `{name}`", expression)
    if customer := config.customer:
        for expression in customer.arguments:
            yield from of("`customer`", expression, ("arguments",))
        for expression in customer.reply:
            yield from of("`customer`", expression)
    for failure in config.failures:
        yield from of("`failures`", failure.when)


def _body_reads(what: str, dotted: Mapping[str, Any], arguments: Mapping[str, Any]) -> Iterator[_FieldUse]:
    """Yield the body's fields that are set, by a name such as `body.a.b` or by a nested template."""
    yield from ((what, ("arguments", *name.split("."))) for name in dotted if name.startswith("body."))
    pending: list[tuple[Keys, Any]] = [(("arguments", "body"), arguments.get("body"))]
    for keys, template in pending:
        for key, part in template.items() if isinstance(template, Mapping) else ():
            name = str(key).removesuffix("?") if isinstance(part, Mapping) else key
            pending.append(((*keys, name), part))
            yield what, (*keys, name)


def _field_change(keys: Keys, before: OperationSpec, after: OperationSpec) -> str | None:
    """Describe how a field changed, if it did. One that the old schema did not declare is not checked."""
    old, new = _forms(keys, before), _forms(keys, after)
    if not old:
        return None
    place = next((form for form in old if form in new), next(iter(old)))
    if place not in new:
        return f"`{place}`, which " + (f"is now `{next(iter(new))}`" if new else "the spec no longer has")
    if old[place] and new[place] and old[place].isdisjoint(new[place]):
        return f"`{place}`, which is now {min(new[place])} and was {min(old[place])}"
    return None


def _forms(keys: Keys, operation: OperationSpec) -> dict[str, set[str]]:
    shapes = operation.context.shapes
    if keys[0] == "reply":
        return schema_paths.forms(shapes, operation.reply and operation.reply.written_schema, keys[1:], "reply")
    schemas = {param.argument: param.written_schema or param.schema for param in operation.parameters}
    if operation.body:
        schemas["body"] = operation.body.written_schema or {}
    return schema_paths.forms(shapes, schemas.get(keys[1]), keys[2:], keys[1])

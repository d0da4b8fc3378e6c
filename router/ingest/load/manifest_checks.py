"""Checks a manifest against its spec and the ontology, so that a mistake shows at onboarding and not in a call."""

from collections.abc import Collection, Iterator, Sequence

from router.catalog import ids
from router.catalog.versions import bound_name, without_credentials
from router.config import cron, templates
from router.config.manifest import FullOperationConfig, Manifest, OperationConfig, Provision, SharedPagination
from router.exact import paths
from router.inference.pack_files import result_problems
from router.model.errors import did_you_mean
from router.model.vocabulary import Kind, Vocabulary
from router.openapi import OperationSpec
from router.policy.mismatches import environment_problem

PLACEHOLDER_OWNER = "your-team"


def keyed_by_address(
    manifest: Manifest, operations: Sequence[OperationSpec]
) -> tuple[dict[str, FullOperationConfig], list[str]]:
    """Return the entries under `operations`, keyed `METHOD path`, and the problems with their keys."""
    known = _addresses(operations)
    entries, problems = {}, []
    for key, config in manifest.operations.items():
        found = _named_by(key, known)
        if not found:
            problems.append(f"`operations` names `{key}`, which is not in the spec.{did_you_mean(key, known)}")
        elif len(found) > 1:
            problems.append(f"`{key}` is the operationId of {' and '.join(found)}. Name one by method and path.")
        elif found[0] in entries:
            problems.append(f"`operations` has two entries for `{found[0]}`.")
        else:
            entries[found[0]] = config
    return entries, problems


def address_by_key(manifest: Manifest, operations: Sequence[OperationSpec]) -> dict[str, str]:
    """Return the `METHOD path` of each key under `operations` that names exactly one operation."""
    known = _addresses(operations)
    return {key: found[0] for key in manifest.operations if len(found := _named_by(key, known)) == 1}


def _addresses(operations: Sequence[OperationSpec]) -> dict[str, list[str]]:
    known: dict[str, list[str]] = {}
    for operation in operations:
        address = ids.address_of(operation)
        for key in {address, operation.operation_id or address}:
            known.setdefault(key, []).append(address)
    return known


def _named_by(key: str, known: dict[str, list[str]]) -> list[str]:
    method, _, path = key.strip().partition(" ")
    return known.get(key) or known.get(f"{method.upper()} {path.strip()}", [])


def problems_in(manifest: Manifest, operations: Sequence[OperationSpec], vocabulary: Vocabulary) -> Iterator[str]:
    """Yield what stops a manifest from onboarding, mappings aside. Its entries must be keyed by address."""
    yield from config_problems(manifest, vocabulary)
    if manifest.schedule and not cron.has_readable_months(manifest.schedule):
        yield "`schedule` has a month that cron cannot read. Write it like `jan,jul`, `jan-dec/3` or `1-6`."
    yield from _customer_problems(manifest, operations)
    names = _names(operations) if any(own.needs or own.excludes for own in manifest.operations.values()) else set()
    for operation in operations:
        address = ids.address_of(operation)
        if (own := manifest.operations.get(address)) is None:
            continue
        problems = [
            *config_problems(own, vocabulary),
            *entry_problems(own, operation, manifest.name, names, vocabulary),
        ]
        yield from (f"`{address}`: {problem}" for problem in problems)


def mapping_problems_in(
    manifest: Manifest, operations: Sequence[OperationSpec], vocabulary: Vocabulary
) -> Iterator[str]:
    """Yield the problems of these operations' `pagination` and `provides`, which depend on all that is bound."""
    for operation in operations:
        config = manifest.config_for(operation.method, operation.path)
        yield from (
            f"`{ids.address_of(operation)}`: {found}" for found in mapping_problems(config, operation, vocabulary)
        )


def entry_problems(
    own: FullOperationConfig, operation: OperationSpec, api: str, names: Collection[str], vocabulary: Vocabulary
) -> Iterator[str]:
    """Yield the problems of an operation's own bindings, facts and references. `names` are its API's operations."""
    yield from unused_bindings(own, [operation])
    yield from _fact_problems(own, operation)
    yield from _customer_problems(own, [operation])
    yield from _need_problems(own, operation)
    yield from _reference_problems(own, api, names, vocabulary)


def mapping_problems(config: FullOperationConfig, operation: OperationSpec, vocabulary: Vocabulary) -> Iterator[str]:
    """Yield the problems of `pagination` and `provides`. `config` includes what the operation inherits."""
    yield from paging_problems(config, operation)
    operation = without_credentials(operation, config)
    bound = {bound_name(operation, name) for name in config.bind}
    # The router fills a write's idempotency header, so a mapping need not.
    is_keyed = config.idempotency_header and (config.effect or operation.method) not in ("read", "GET")
    keyed = {bound_name(operation, f"header.{config.idempotency_header}")} if is_keyed else set()
    for name, provision in config.provides.items():
        given = {operation.argument_for(argument) for argument in provision.arguments}
        found = _provision_problems(name, provision, operation, bound | (keyed - given), vocabulary)
        yield from (f"`provides` {name}: {problem}" for problem in found)


def unused_bindings(config: OperationConfig, operations: Sequence[OperationSpec]) -> Iterator[str]:
    for name in config.bind:
        if not any(bound_name(operation, name) for operation in operations):
            arguments = {parameter.argument for operation in operations for parameter in operation.parameters}
            yield (
                f"`bind` names `{name}`, which is not a parameter.{did_you_mean(name, arguments)} "
                "Write `header.NAME` or `query.NAME` to send one that the spec does not declare."
            )


def unfilled_bindings(config: FullOperationConfig, operation: OperationSpec) -> Iterator[str]:
    """Yield a warning for each required parameter that is bound to an extension which the operation lacks."""
    for name, template in config.bind.items():
        placeholders = templates.placeholders(template)
        used = (key.removeprefix("operation.") for key in placeholders if key.startswith("operation."))
        if lacking := next((key for key in used if operation.extensions.get(key) is None), None):
            called = without_credentials(operation, config)
            argument = bound_name(called, name)
            if argument and all(
                parameter.required for parameter in called.parameters if parameter.argument == argument
            ):
                yield (
                    f"`bind` sets `{name}` from `{lacking}`, which this operation does not have, so every call fails. "
                    "Bind another value in its entry under `operations`."
                )


def unknown_domains(manifest: Manifest, vocabulary: Vocabulary) -> Iterator[str]:
    named = {config.domain for config in (manifest, *manifest.operations.values()) if config.domain}
    for name in sorted(named):
        if not vocabulary.concept(name, "domain"):
            near = did_you_mean(name, vocabulary.names("domain"))
            yield f"The ontology has no domain {name!r}, so it is treated as having no parent domain.{near}"


def placeholder_owner(manifest: Manifest) -> Iterator[str]:
    """Yield a warning if the API or one of its operations still has the owner that a draft suggests."""
    if any(config.owner == PLACEHOLDER_OWNER for config in (manifest, *manifest.operations.values())):
        yield f"`owner`: {PLACEHOLDER_OWNER} is the draft's placeholder. Put in the team that owns this API."


def doubtful_environments(manifest: Manifest, environment: str) -> Iterator[str]:
    """Yield a warning for each misspelt-looking name in `allowed_environments` that locks this one out."""
    every = (manifest, *manifest.operations.values())
    named = {name for config in every if not config.allows(environment) for name in config.allowed_environments or ()}
    for name in sorted(named):
        if problem := environment_problem(name, environment):
            yield f"`allowed_environments` denies calls here: {problem}"


def config_problems(config: OperationConfig, vocabulary: Vocabulary) -> Iterator[str]:
    tagged: tuple[tuple[str, Kind, Sequence[str]], ...] = (
        ("delivers", "type", config.delivers),
        ("supports", "input", config.supports),
    )
    for key, kind, names in tagged:
        for name in names:
            if not vocabulary.concept(name, kind):
                near = did_you_mean(name, vocabulary.names(kind))
                yield f"`{key}` names `{name}`, which is not in the ontology.{near}"
    try:
        for name in templates.placeholders(config.bind):
            if not name.startswith(("caller.", "operation.x-")) and name != "idempotency_key":
                yield f"`bind` uses `{{{name}}}`. It can use caller.NAME, operation.x-NAME, uuid, today and now."
    except ValueError as error:
        yield f"`bind`: {error}."


def paging_problems(config: FullOperationConfig, operation: OperationSpec) -> Iterator[str]:
    if isinstance(config.pagination, SharedPagination):
        return
    argument = config.pagination and config.pagination.argument
    if argument and not (operation.argument_for(argument) or (argument.startswith("body.") and operation.body)):
        near = did_you_mean(argument, [parameter.argument for parameter in operation.parameters])
        yield f"`pagination` names `{argument}`, which is not an argument.{near}"


def _arguments(operation: OperationSpec) -> list[str]:
    return [*(parameter.argument for parameter in operation.parameters), *(["body"] if operation.body else [])]


def _fact_problems(config: OperationConfig, operation: OperationSpec) -> Iterator[str]:
    names = _arguments(operation)
    for name, fact in config.facts.items():
        for start in {paths.first_field(path) for path in fact.expressions}:
            if start and start not in names and not start.startswith(("header.", "query.")):
                yield f"the fact `{name}` reads `{start}`, which is not an argument.{did_you_mean(start, names)}"


def _customer_problems(config: OperationConfig, operations: Sequence[OperationSpec]) -> Iterator[str]:
    if config.customer is None:
        return
    names = {name for operation in operations for name in _arguments(operation)}
    for start in map(paths.first_field, config.customer.arguments):
        if start and start not in names and not start.startswith(("header.", "query.")):
            yield f"`customer` reads `{start}`, which is not an argument.{did_you_mean(start, names)}"


def _names(operations: Sequence[OperationSpec]) -> set[str]:
    """Return the names that a first onboarding gives. A later version keeps them as ids or aliases."""
    return set(ids.first_names([ids.identity_of(operation) for operation in operations]))


def _need_problems(config: FullOperationConfig, operation: OperationSpec) -> Iterator[str]:
    for name in config.needs:
        if not (operation.argument_for(name) or (name.partition(".")[0] == "body" and operation.body)):
            yield f"`needs` names `{name}`, which is not an argument.{did_you_mean(name, _arguments(operation))}"


def _reference_problems(
    config: FullOperationConfig, api: str, names: Collection[str], vocabulary: Vocabulary
) -> Iterator[str]:
    """Another API's operations are not checked, since it may be onboarded later."""
    sources = [need.source for needs in config.needs.values() for need in needs]
    for key, references in (("needs", sources), ("excludes", config.excludes)):
        for reference in references:
            name = reference.removeprefix(f"{api}/")
            if "/" not in name and name not in names and not vocabulary.capability(reference):
                near = did_you_mean(name, [*names, *vocabulary.capabilities])
                yield f"`{key}` names `{reference}`, which is not a capability or an operation of this API.{near}"


def _provision_problems(
    name: str, provision: Provision, operation: OperationSpec, bound: set[str | None], vocabulary: Vocabulary
) -> Iterator[str]:
    capability = vocabulary.capability(name)
    if capability is None:
        yield f"the ontology has no such capability.{did_you_mean(name, vocabulary.capabilities)}"
        return
    inputs = [slot.name for slot in capability.inputs]
    try:
        for used in templates.placeholders(provision.arguments):
            if used not in inputs:
                yield f"`{{{used}}}` is not one of its inputs ({', '.join(inputs)})."
    except ValueError as error:
        yield f"{error}."
    for expression in filter(None, [provision.each, *provision.result.values()]):
        yield from (
            f"`input('{used}')` is not one of its inputs." for used in paths.inputs_used(expression) - set(inputs)
        )
    yield from _argument_problems(provision, operation, bound)
    yield from result_problems(capability, provision.result, has_each=bool(provision.each))


def _argument_problems(provision: Provision, operation: OperationSpec, bound: set[str | None]) -> Iterator[str]:
    names = [parameter.argument for parameter in operation.parameters]
    given = set()
    for argument in provision.arguments:
        found = "body" if argument == "body" and operation.body else operation.argument_for(argument)
        given.add(found)
        if found is None:
            yield f"the operation has no argument `{argument}`.{did_you_mean(argument, names)}"
        elif found in bound:
            yield f"`{argument}` is set by `bind` already."
    for parameter in operation.parameters:
        is_fixed = len(operation.context.shapes.of(parameter.written_schema).choices) == 1
        if parameter.required and not is_fixed and parameter.argument not in given | bound:
            yield f"`arguments` must give `{parameter.argument}`, which the operation requires."

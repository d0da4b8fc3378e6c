"""The action graph of one revision: what each capability or operation needs, and who can give it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from router.catalog import Entry, Revision, issuers
from router.exact import paths
from router.inference.fields import Field
from router.model.plans import Edge, Evidence
from router.model.vocabulary import Capability, CapabilityField, Vocabulary


@dataclass(frozen=True, kw_only=True)
class ActionInput:
    """One argument of an action, and the edges by which other actions can supply it."""

    argument: str
    required: bool
    type: str | None = None
    """Set if any value of this input type will do."""
    edges: tuple[Edge, ...] = ()
    """By type, link or the manifest's `needs`. A mere match of names helps search, and never feeds a call."""
    is_issuer: bool = False
    """True for the input that is no argument, but names the system to call."""


@dataclass(frozen=True, kw_only=True)
class Action:
    """A capability or an operation, as the planner sees it: its inputs and its providers."""

    name: str
    inputs: tuple[ActionInput, ...]
    providers: tuple[Entry, ...]
    is_capability: bool = False

    @property
    def issuer_key(self) -> str:
        """The name under which a step's inputs hold its issuer. It is `issuer`, unless an argument has that name."""
        taken = any(input.argument == issuers.ISSUER and not input.is_issuer for input in self.inputs)
        return f"@{issuers.ISSUER}" if taken else issuers.ISSUER

    @property
    def keeps_issuers_apart(self) -> bool:
        return any(input.is_issuer for input in self.inputs)

    @property
    def writes(self) -> bool:
        return any(entry.operation.effect == "write" for entry in self.providers)

    def given(self, have: Mapping[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
        """Return the arguments that `have` supplies, under `STEP.ARGUMENT`, the argument's name, or its type's name."""
        given = {}
        for input in self.inputs:
            keys = [
                f"{self.name}.{input.argument}",
                input.argument,
                *(_names_for(input.type, vocabulary) if input.type else ()),
            ]
            steps = input.argument.split(".")
            if (key := next((key for key in keys if have.get(key) is not None), None)) is not None:
                given[input.argument] = have[key]
            elif steps[0] == "body" and (value := paths.value_at(given, steps)) is not None:
                given[input.argument] = value
        return given

    def lists(self, given: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
        """Return the given lists that fan out into one call for each value.

        Only a capability that reads fans out: an operation may itself take a list, and a write is made once.
        """
        if self.writes or not self.is_capability:
            return {}
        return {name: value for name, value in given.items() if value and isinstance(value, list | tuple)}


class ActionGraph:
    """The actions of one revision. Each is built when a goal first leads to it, and then cached."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._actions: dict[str, Action] = {}

    def action(self, target: Entry | Capability) -> Action:
        name = target.operation.id if isinstance(target, Entry) else target.name
        if name not in self._actions:
            self._actions[name] = (
                self._for_operation(target) if isinstance(target, Entry) else self._for_capability(target)
            )
        return self._actions[name]

    def named(self, name: str) -> Action | None:
        target = self._revision.entry(name) if "/" in name else self._revision.vocabulary.capability(name)
        return self.action(target) if target else None

    def _for_capability(self, capability: Capability) -> Action:
        # Of two inputs of one type, such as a rate's two currencies, a type does not say which is meant.
        counts, inputs = Counter(slot.input_type for slot in capability.inputs), []
        for slot in capability.inputs:
            kind = slot.input_type if counts[slot.input_type] == 1 else None
            edges = self._revision.derived("typed edges", self._typed_edges).get(kind or "", ())
            others = tuple(edge for edge in edges if edge.step != capability.name) if slot.required else ()
            inputs.append(ActionInput(argument=slot.name, required=slot.required, type=kind, edges=others))
        providers = self._revision.providers(capability.name)
        action = Action(name=capability.name, inputs=tuple(inputs), providers=providers, is_capability=True)
        if not issuers.keeps_issuers_apart(capability, providers, self._revision.vocabulary):
            return action
        issuer = ActionInput(argument=action.issuer_key, required=False, is_issuer=True)
        return replace(action, inputs=(*inputs, issuer))

    def _typed_edges(self) -> dict[str, list[Edge]]:
        edges = defaultdict(list)
        for capability in self._revision.vocabulary.capabilities.values():
            for slot in capability.fields:
                if slot.input_type and slot.required:
                    edges[slot.input_type].append(_typed_edge(capability, slot))
        return edges

    def _for_operation(self, entry: Entry) -> Action:
        operation, spec = entry.operation, entry.spec
        required = {
            parameter.argument: parameter.required
            for parameter in spec.parameters
            if parameter.argument not in entry.bindings
        }
        edges: dict[str, list[Edge]] = defaultdict(list)
        for name, edge in [*self._declared_edges(entry), *self._links(entry).get(operation.id, ())]:
            edges[spec.argument_for(name) or name].append(edge)
        if spec.body:
            required["body"] = spec.body.required and not _is_body_supplied(entry)
        required |= dict.fromkeys((spec.argument_for(name) or name for name in entry.config.needs), True)
        inputs = (
            ActionInput(argument=name, required=needed, edges=tuple(edges[name]) if needed else ())
            for name, needed in required.items()
        )
        return Action(name=operation.id, inputs=tuple(inputs), providers=(entry,))

    def _declared_edges(self, entry: Entry) -> Iterator[tuple[str, Edge]]:
        for argument, dependencies in entry.config.needs.items():
            evidence: Evidence = "inferred" if entry.is_inferred(f"needs.{argument}") else "declared"
            for dependency in dependencies:
                producer = self.resolve_from(entry, dependency.source)
                if producer:
                    path = f"data | {dependency.value}"
                    many = any(mark in dependency.value for mark in ("[]", "[*]", "[?"))
                    yield argument, Edge(step=producer, path=path, evidence=evidence, one=dependency.one, many=many)

    def resolve_from(self, entry: Entry, name: str) -> str | None:
        """Resolve a name in `entry`'s manifest, which may leave out its own API's name."""
        found = self._revision.entry(name if "/" in name else f"{entry.operation.api}/{name}")
        capability = self._revision.vocabulary.capability(name)
        return found.operation.id if found else capability.name if capability else None

    def _links(self, entry: Entry) -> dict[str, list[tuple[str, Edge]]]:
        def read() -> dict[str, list[tuple[str, Edge]]]:
            links = defaultdict(list)
            for listing in self._revision.listings(entry.version):
                for feed in listing.card.feeds:
                    if path := _link_path(feed.expression):
                        edge = Edge(step=listing.operation.id, path=path, evidence="link")
                        links[f"{entry.operation.api}/{feed.operation}"].append((feed.argument, edge))
            return links

        return self._revision.derived(f"links {entry.version.id}", read)


def graph_of(revision: Revision) -> ActionGraph:
    return revision.derived("actions", lambda: ActionGraph(revision))


def shared_parents(consumer: Action, producer: Action) -> dict[str, str]:
    """Pair the placeholders in the part that two operations' paths have in common, as arguments of each.

    `/accounts/{account}/statements/{id}` and `/accounts/{id}/statements` give `{"account": "id"}`.
    """
    if consumer.is_capability or producer.is_capability:
        return {}
    entries = consumer.providers[0], producer.providers[0]
    pairs = {}
    for segments in zip(*(entry.operation.path.split("/") for entry in entries), strict=False):
        if all(re.fullmatch(r"\{[^{}]+\}", segment) for segment in segments):
            own, other = (
                entry.spec.argument_for(f"path.{segment[1:-1]}") or segment[1:-1]
                for entry, segment in zip(entries, segments, strict=True)
            )
            pairs[own] = other
        elif segments[0] != segments[1]:
            break
    return pairs


def _is_body_supplied(entry: Entry) -> bool:
    """Say whether `needs` makes a whole body. Written entries do; inferred ones must fill what is required."""
    fields = [name for name in entry.config.needs if name.startswith("body.")]
    if not fields or entry.spec.body is None:
        return False
    if not all(entry.is_inferred(f"needs.{name}") for name in fields):
        return True
    return _is_filled(
        Field(entry.spec.context.shapes, entry.spec.body.written_schema, "body"), [*fields, *entry.bindings]
    )


def _is_filled(field: Field, filled: Collection[str]) -> bool:
    if field.path.removesuffix("[]") in filled:
        return True
    required = (child for child in field.children.values() if child.is_required and not child.shape.flag("readOnly"))
    is_begun = any(name.startswith(f"{field.path}.") for name in filled)
    return is_begun and all(_is_filled(child, filled) for child in required)


def _names_for(kind: str, vocabulary: Vocabulary) -> list[str]:
    concept = vocabulary.concepts[kind]
    return [kind, *concept.parameter_names]


def _typed_edge(capability: Capability, slot: CapabilityField) -> Edge:
    name = json.dumps(slot.name)
    path = f"data[].{name}" if capability.many else f"data.{name}"
    return Edge(step=capability.name, path=path, evidence="type", one=capability.lookup, many=capability.many)


def _link_path(expression: str) -> str | None:
    """Translate an OpenAPI runtime expression to JMESPath, or return None if it is not supported."""
    if expression.startswith("$response.body"):
        tokens = expression.partition("#")[2].split("/")[1:]
        names = (token.replace("~1", "/").replace("~0", "~") for token in tokens)
        return "data" + "".join(f"[{name}]" if name.isdigit() else f".{json.dumps(name)}" for name in names)
    if expression.startswith("$response.header."):
        return f"headers.{json.dumps(expression.removeprefix('$response.header.').lower())}"
    if expression.startswith(("$request.path.", "$request.query.")):
        return f"inputs.{json.dumps(expression.split('.', 2)[2])}"
    return None

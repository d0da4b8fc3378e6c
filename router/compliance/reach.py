"""Which callers today's policy lets reach the operations of a classification."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal

import cedarpy

from router.catalog import Revision
from router.compliance.listing import Revealed, Revealer
from router.config.manifest import FullOperationConfig
from router.exact import exactjson
from router.model.caller import Caller
from router.model.compliance import Reach
from router.model.errors import NotFound
from router.model.results import Operation
from router.policy import Policy, entities, policy_of, rules

ATTRIBUTES, USER = "attributes", "user"


def _variable_inputs(tree: Any) -> set[str]:
    """What a rule or a test reads that differs between calls of one agent."""
    found = set(rules.attributes(tree))
    names = {f"facts.{name}" for owner, name in found if owner == "facts"}
    return names | {name for name, read in ((ATTRIBUTES, ("", "tags")), (USER, ("principal", "user"))) if read in found}


def _bounding_policy(policy: Policy, unknown: Set[str], environment: str, *, best: bool) -> Policy:
    if not any(_variable_inputs(rule.tree) & unknown for rule in policy.rules):
        return policy
    texts = []
    for rule in policy.rules:
        applies = best == (rule.tree["effect"] == "permit")
        conditions = [
            one | {"body": _replace_unknowns(one["body"], unknown, applies == (one["kind"] == "when"))}
            for one in rule.tree["conditions"]
        ]
        tree = {**rule.tree, "conditions": conditions, "annotations": {"id": rule.name}}
        document = {"templates": {}, "staticPolicies": {"policy0": tree}, "templateLinks": []}
        texts.append(cedarpy.policies_from_json_str(json.dumps(document)))
    return Policy({"bound": "\n".join(texts)}, environment)


def _replace_unknowns(test: dict[str, Any], unknown: Set[str], wanted: bool) -> dict[str, Any]:
    if not _variable_inputs(test) & unknown:
        return test
    ((operator, parts),) = test.items()
    if operator in ("&&", "||"):
        return {operator: {side: _replace_unknowns(part, unknown, wanted) for side, part in parts.items()}}
    if operator == "!":
        return {"!": {"arg": _replace_unknowns(parts["arg"], unknown, not wanted)}}
    # A fact that a manifest declares is always there: a call without it is refused before policy is asked.
    return {"Value": wanted or (operator == "has" and not _variable_inputs(test) & {ATTRIBUTES, USER})}


_ANYONE = "(any agent)"
_RANK = {"allowed": 0, "depends": 1, "needs_approval": 2}


@dataclass(frozen=True)
class _PossibleCaller:
    caller: Caller
    source: Literal["log", "policy"]
    unknown: frozenset[str] = frozenset()


@dataclass
class _ReachEvaluator:
    revision: Revision
    policy: Policy
    environment: str
    _bounds: dict[frozenset[str], list[Policy]] = field(default_factory=dict)

    def reach(self, asker: _PossibleCaller, operation: Operation, terms: FullOperationConfig) -> Reach | None:
        unknown, caller = asker.unknown | {f"facts.{name}" for name in terms.facts}, asker.caller
        if unknown not in self._bounds:
            self._bounds[unknown] = [
                _bounding_policy(self.policy, unknown, self.environment, best=one) for one in (True, False)
            ]
        parts = entities.principal(caller), entities.resource(operation, terms, self.revision.vocabulary)
        principal, resource = map(exactjson.dumps, parts)
        best, worst = (one.decide(principal, resource, {}) for one in self._bounds[unknown])
        if best.verdict in ("denied", "hidden"):
            return None
        deciding, depends_on = dict.fromkeys(best.rules + worst.rules), set[str]()
        if best.verdict != worst.verdict:
            depends_on = {
                name for rule in self.policy.rules if rule.name in deciding for name in _variable_inputs(rule.tree)
            }
            depends_on = (depends_on & unknown) or set(unknown)
        return Reach(
            agent=None if caller.agent == _ANYONE else caller.agent,
            roles=tuple(sorted(caller.roles)),
            source=asker.source,
            operation=operation.id,
            answer="depends" if worst.verdict in ("denied", "hidden") else worst.verdict,
            depends_on=tuple(sorted(depends_on)),
            rules=tuple(deciding),
        )


def reach(
    reader: Revealer, revision: Revision, environment: str, classification: str, scope: Mapping[str, Any]
) -> list[Reach]:
    operations = [
        (operation, terms)
        for operation, terms in _classified(revision, classification)
        if terms.allows(environment) and scope.get("api") in (None, operation.api)
    ]
    judge = _ReachEvaluator(revision, policy_of(revision, environment), environment)
    named = [
        one
        for one in _callers_in_policy(judge.policy)
        if "agent" not in scope or one.caller.agent in (scope["agent"], _ANYONE)
    ]
    found: dict[tuple[Any, ...], Reach] = {}
    for askers in (_callers_in_log(reader, judge.policy, scope), named):
        for asker in askers:
            for row in filter(None, (judge.reach(asker, *one) for one in operations)):
                key = (row.source, row.agent or "", row.roles, row.operation)
                found[key] = min(found.get(key, row), row, key=lambda one: _RANK[one.answer])
    return [found[key] for key in sorted(found)]


def _classified(revision: Revision, classification: str) -> list[tuple[Operation, FullOperationConfig]]:
    every = [(operation, revision.config(operation)) for operation in revision.operations()]
    wanted = entities.fold(classification)
    if found := [(one, terms) for one, terms in every if entities.fold(terms.data_classification or "") == wanted]:
        return found
    # An empty report would read as "nobody may".
    known = ", ".join(sorted({name for _, terms in every if (name := terms.data_classification)}))
    hint = f"Name one of {known}." if known else "Give manifests a `data_classification`."
    raise NotFound(f"No operation is classified as {classification!r}.", hint=hint)


def _callers_in_log(reader: Revealer, policy: Policy, scope: Mapping[str, Any]) -> Iterator[_PossibleCaller]:
    """Callers that no rule can tell apart count once, and attributes are decrypted only if a rule reads them."""
    read, met = {name for rule in policy.rules for name in _variable_inputs(rule.tree)}, set()
    filters = {name: value for name, value in scope.items() if name != "api"}
    records: Iterable[Any] = reader.audit.records(kind=("find", "intent", "refusal"), **filters)
    for record in reader.reveal(records) if ATTRIBUTES in read else records:
        attributes = (record.personal or {}).get("attributes") if isinstance(record, Revealed) else {}
        who = (record.agent, record.user if USER in read else None, record.details.get("roles", ()), attributes)
        if (key := exactjson.dumps(who, sort_keys=True)) not in met:
            met.add(key)
            caller = Caller(agent=record.agent or "", user=who[1], roles=set(who[2]), attributes=attributes or {})
            yield _PossibleCaller(caller, "log", frozenset([ATTRIBUTES] if attributes is None else []))


def _callers_in_policy(policy: Policy) -> list[_PossibleCaller]:
    """Any agent at all, each agent and role that a rule names, and those that one rule names together."""
    found: set[tuple[str, frozenset[str]]] = {(_ANYONE, frozenset())}
    for rule in policy.rules:
        entities = list(rules.named_entities(rule.tree))
        roles = frozenset(name for kind, name in entities if kind == "Role")
        agents = {name for kind, name in entities if kind == "Agent"} | set(_compared_names(rule.tree))
        held = [frozenset(), roles, *(frozenset([role]) for role in roles)]
        found |= {(agent, some) for agent in (_ANYONE, *agents) for some in held}
    return [
        _PossibleCaller(Caller(agent=agent, roles=roles), "policy", frozenset([ATTRIBUTES, USER]))
        for agent, roles in found
        if agent.strip() and agent.isprintable()
    ]


def _compared_names(tree: Any) -> Iterator[str]:
    """The texts that a rule compares `principal.name` with."""
    parts = list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, list) else []
    if {".": {"left": {"Var": "principal"}, "attr": "name"}} in parts:
        values = [one for part in parts if isinstance(part, dict) for one in part.get("Set", [part])]
        yield from (one["Value"] for one in values if isinstance(one.get("Value"), str))
    for part in parts:
        yield from _compared_names(part)

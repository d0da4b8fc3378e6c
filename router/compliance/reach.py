"""The reach report: which callers today's policy lets reach the operations of a classification, or move money.

A call's facts and a caller's attributes may be unknown. So the policy is evaluated twice, with each test of an unknown
replaced by the constant that favours the caller, and by the one that does not. Tests are taken to be independent, so
the true answer lies between these two bounds.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal

import cedarpy

from router.catalog import Revision
from router.compliance.listing import Revealed, Revealer, without_api
from router.config.manifest import FullOperationConfig
from router.exact import exactjson
from router.model.caller import Caller
from router.model.compliance import Reach
from router.model.errors import NotFound
from router.model.identity import ApiKey
from router.model.results import Operation
from router.policy import Policy, entities, policy_of, rules

ATTRIBUTES, USER = "attributes", "user"
_OF_THE_RUN = frozenset({"context.run", "context.carries"})


def _variable_inputs(tree: Any) -> set[str]:
    """Return the inputs that a rule or a test reads and that can differ between calls of one agent."""
    found = set(rules.attributes(tree))
    names = {f"facts.{name}" for owner, name in found if owner == "facts"}
    names |= {f"context.{name}" for owner, name in found if owner == "context"} & _OF_THE_RUN
    return names | {name for name, read in ((ATTRIBUTES, ("", "tags")), (USER, ("principal", "user"))) if read in found}


def _bounding_policy(policy: Policy, unknown: Set[str], environment: str, *, best: bool) -> Policy:
    """Return the policy with every test of an unknown settled in the caller's favour if `best`, and else against."""
    if not any(_variable_inputs(rule.tree) & unknown for rule in policy.rules):
        return policy
    texts = []
    for rule in policy.rules:
        applies = best == (rule.tree["effect"] == "permit")
        conditions = [
            condition
            | {"body": _replace_unknowns(condition["body"], unknown, applies == (condition["kind"] == "when"))}
            for condition in rule.tree["conditions"]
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
    source: Literal["log", "key", "policy"]
    unknown: frozenset[str] = frozenset()


@dataclass
class _ReachEvaluator:
    revision: Revision
    policy: Policy
    environment: str
    _bounds: dict[frozenset[str], list[Policy]] = field(default_factory=dict)

    def reach(self, candidate: _PossibleCaller, operation: Operation, config: FullOperationConfig) -> Reach | None:
        unknown, caller = candidate.unknown | {f"facts.{name}" for name in config.facts}, candidate.caller
        unknown |= _OF_THE_RUN
        if unknown not in self._bounds:
            self._bounds[unknown] = [
                _bounding_policy(self.policy, unknown, self.environment, best=best) for best in (True, False)
            ]
        parts = entities.principal(caller), entities.resource(operation, config, self.revision.vocabulary)
        principal, resource = map(exactjson.dumps, parts)
        best, worst = (limit.decide(principal, resource, {}) for limit in self._bounds[unknown])
        if best.verdict in ("denied", "hidden"):
            return None
        deciding, depends_on = dict.fromkeys(best.rules + worst.rules), set[str]()
        if best.verdict != worst.verdict:
            depends_on = {
                name for rule in self.policy.rules if rule.name in deciding for name in _variable_inputs(rule.tree)
            }
            depends_on = (depends_on & unknown) or set(unknown - _OF_THE_RUN)
        return Reach(
            agent=None if caller.agent == _ANYONE else caller.agent,
            roles=tuple(sorted(caller.roles)),
            source=candidate.source,
            operation=operation.id,
            answer="depends" if worst.verdict in ("denied", "hidden") else worst.verdict,
            depends_on=tuple(sorted(depends_on)),
            rules=tuple(deciding),
        )


def reach(
    revealer: Revealer,
    revision: Revision,
    environment: str,
    classification: str | None,
    keys: Iterable[ApiKey],
    scope: Mapping[str, Any],
) -> list[Reach]:
    """Return a row for each caller, from the log, a key or the policy, and each operation that it may reach.

    With no classification, the operations are those that move money.
    """
    chosen = _moving_money(revision) if classification is None else _classified(revision, classification)
    operations = [
        (operation, config)
        for operation, config in chosen
        if config.allows(environment) and scope.get("api") in (None, operation.api)
    ]
    evaluator = _ReachEvaluator(revision, policy_of(revision, environment), environment)
    named = [
        candidate
        for candidate in _callers_in_policy(evaluator.policy)
        if "agent" not in scope or candidate.caller.agent in (scope["agent"], _ANYONE)
    ]
    found: dict[tuple[Any, ...], Reach] = {}
    for candidates in (_callers_in_log(revealer, evaluator.policy, scope), _key_holders(keys, scope), named):
        for candidate in candidates:
            for row in filter(None, (evaluator.reach(candidate, *classified) for classified in operations)):
                key = (row.source, row.agent or "", row.roles, row.operation)
                found[key] = min(found.get(key, row), row, key=lambda other: _RANK[other.answer])
    return [found[key] for key in sorted(found)]


def _classified(revision: Revision, classification: str) -> list[tuple[Operation, FullOperationConfig]]:
    every = [(operation, revision.config(operation)) for operation in revision.operations()]
    wanted = entities.fold(classification)
    if found := [
        (operation, config) for operation, config in every if entities.fold(config.data_classification or "") == wanted
    ]:
        return found
    # An empty report would read as "nobody may".
    known = ", ".join(sorted({name for _, config in every if (name := config.data_classification)}))
    hint = f"Name one of {known}." if known else "Give manifests a `data_classification`."
    raise NotFound(f"No operation is classified as {classification!r}.", hint=hint)


def _moving_money(revision: Revision) -> list[tuple[Operation, FullOperationConfig]]:
    """Return the writes that have a fact of money, whether written or inferred."""
    writes = [
        (operation, revision.config(operation)) for operation in revision.operations() if operation.effect == "write"
    ]
    if found := [(write, config) for write, config in writes if any(fact.money for fact in config.facts.values())]:
        return found
    raise NotFound("No operation is known to move money.", hint="Give each payment's manifest the fact `amount`.")


def _key_holders(keys: Iterable[ApiKey], scope: Mapping[str, Any]) -> Iterator[_PossibleCaller]:
    """Yield the caller of each key that may call, whether or not it ever has."""
    for key in keys:
        if (
            "agent" in key.roles
            and scope.get("agent", key.name) == key.name
            and scope.get("user", key.user) == key.user
        ):
            caller = Caller(agent=key.name, user=key.user, roles=set(key.caller_roles), attributes=key.attributes)
            yield _PossibleCaller(caller, "key")


def _callers_in_log(revealer: Revealer, policy: Policy, scope: Mapping[str, Any]) -> Iterator[_PossibleCaller]:
    """Yield the callers in the log that the rules can tell apart. Decrypt attributes only if a rule reads them."""
    read, seen = {name for rule in policy.rules for name in _variable_inputs(rule.tree)}, set()
    records: Iterable[Any] = revealer.audit.records(kind=("find", "intent", "refusal"), **without_api(scope))
    for record in revealer.reveal(records) if ATTRIBUTES in read else records:
        attributes = (record.personal or {}).get("attributes") if isinstance(record, Revealed) else {}
        who = (record.agent, record.user if USER in read else None, record.details.get("roles", ()), attributes)
        if (key := exactjson.dumps(who, sort_keys=True)) not in seen:
            seen.add(key)
            caller = Caller(agent=record.agent or "", user=who[1], roles=set(who[2]), attributes=attributes or {})
            yield _PossibleCaller(caller, "log", frozenset([ATTRIBUTES] if attributes is None else []))


def _callers_in_policy(policy: Policy) -> list[_PossibleCaller]:
    """Return an arbitrary agent, each agent and role that a rule names, and those that one rule names together."""
    found: set[tuple[str, frozenset[str]]] = {(_ANYONE, frozenset())}
    for rule in policy.rules:
        named = list(rules.named_entities(rule.tree))
        roles = frozenset(name for kind, name in named if kind == "Role")
        agents = {name for kind, name in named if kind == "Agent"} | set(_compared_names(rule.tree))
        held = [frozenset(), roles, *(frozenset([role]) for role in roles)]
        found |= {(agent, subset) for agent in (_ANYONE, *agents) for subset in held}
    return [
        _PossibleCaller(Caller(agent=agent, roles=roles), "policy", frozenset([ATTRIBUTES, USER]))
        for agent, roles in found
        if agent.strip() and agent.isprintable()
    ]


def _compared_names(tree: Any) -> Iterator[str]:
    """Yield the strings that a rule compares with `principal.name`."""
    parts = list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, list) else []
    if {".": {"left": {"Var": "principal"}, "attr": "name"}} in parts:
        values = [item for part in parts if isinstance(part, dict) for item in part.get("Set", [part])]
        yield from (value["Value"] for value in values if isinstance(value.get("Value"), str))
    for part in parts:
        yield from _compared_names(part)

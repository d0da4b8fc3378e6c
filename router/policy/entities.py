"""Callers, operations and facts as Cedar sees them. docs/concepts/policy.md describes each attribute."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from router.config.manifest import Fact, OperationConfig
from router.model.call_context import CallContext
from router.model.caller import Caller
from router.model.results import Operation
from router.model.vocabulary import Vocabulary

ACTIONS = ("discover", "call", "call_unattended")
"""The actions that a rule applies to if it leaves `action` open."""


@dataclass(frozen=True, kw_only=True)
class NamedAction:
    """An action that only the rules which name it decide, so that a rule about every action keeps its meaning."""

    context: Mapping[str, str]
    """The Cedar type of each attribute beside `environment`, with `?` after an optional one. `Facts` is a type."""
    principal: str = "Agent"
    resource: str = "Operation"
    declarations: str = ""
    """The schema of any entity types that only this action has."""


REQUEST = {
    "kind": "String",
    **dict.fromkeys(("api?", "id?", "effect?", "domain?", "owner?", "license?", "classification?"), "String"),
}
"""The attributes of what is approved."""
NAMED_ACTIONS = {
    "reveal": NamedAction(context={"class": "String"}),
    "approve": NamedAction(
        context={"facts": "Facts"},
        principal="Approver",
        resource="Request",
        declarations=(
            "entity Approver in [Role] { name: String, user?: String } tags Set<String>;"
            f"entity Request in [Api, Domain] {{ {', '.join(f'{name}: {kind}' for name, kind in REQUEST.items())} }};"
        ),
    ),
}
CALL_CONTEXT = {"facts": "Facts", "run": "Run", "carries": "Set<String>"}
RUN = {"classifications": "Set<String>", "apis": "Set<String>"}
ATTRIBUTES = {
    "principal": {"name": "String", "user?": "String"},
    "resource": {
        "id": "String",
        "api": "String",
        "method": "String",
        "path": "String",
        "effect": "String",
        "deprecated": "Bool",
        "provides": "Set<String>",
        "domain?": "String",
        "owner?": "String",
        "license?": "String",
        "classification?": "String",
        "cost?": "Money",
    },
}
LABELS = ("domain", "owner", "license", "classification")
"""The attributes that a manifest gives as free text. Each also has a folded form, for `labels.py`."""
FOLDED_DOMAIN = "FoldedDomain"
_LARGEST = 2**63 - 1
_PLACES = Decimal("0.0001")
_ROUNDING = Context(prec=1100, rounding=ROUND_CEILING)


def schema(facts: Mapping[str, str], *, with_named_actions: bool = False) -> str:
    """Return the Cedar schema. `facts` gives the Cedar type of each fact that some manifest declares."""
    principal, resource = (_record(ATTRIBUTES[name]) for name in ("principal", "resource"))
    known = _record({f'"{name}"?': kind for name, kind in sorted(facts.items())})
    named = [
        f"{action.declarations}\naction {name} {_applies_to(action.context, action.principal, action.resource)};"
        for name, action in NAMED_ACTIONS.items()
        if with_named_actions
    ]
    return f"""\
type Money = {{ value: decimal, currency: String }};
type Facts = {known};
type Run = {_record(RUN)};
entity Role, Api;
entity Domain in [Domain];
entity Agent in [Role] {principal} tags Set<String>;
entity Operation in [Api, Domain] {resource};
action discover {_applies_to({})};
action call, call_unattended {_applies_to(CALL_CONTEXT)};
{"".join(named)}
"""


def _applies_to(context: Mapping[str, str], principal: str = "Agent", resource: str = "Operation") -> str:
    record = _record({"environment": "String", **context})
    return f"appliesTo {{ principal: {principal}, resource: {resource}, context: {record} }}"


def type_of(fact: Fact) -> str:
    return "Money" if fact.money else "String" if fact.string else "Long" if fact.integer else "Bool"


def principal(caller: Caller) -> dict[str, Any]:
    return {
        "uid": uid("Agent", caller.agent),
        "attrs": {"name": caller.agent} | ({} if caller.user is None else {"user": caller.user}),
        "parents": [uid("Role", role) for role in sorted(caller.roles)],
        "tags": {str(name): texts for name, value in caller.attributes.items() if (texts := _texts(value))},
    }


def resource(operation: Operation, config: OperationConfig, vocabulary: Vocabulary) -> dict[str, Any]:
    """Return an operation's entity. It holds only what is declared: a guess about words must never decide a call."""
    cost, labelled = config.cost_per_request, labels(config, vocabulary)
    attributes = {
        "id": operation.id,
        "api": operation.api,
        "method": operation.method,
        "path": operation.path,
        "effect": operation.effect,
        "deprecated": operation.deprecated,
        "provides": operation.provides,
        **labelled,
        **{folded_attribute(name): fold(value) for name, value in labelled.items()},
        "cost": cost and _money(cost.amount, cost.currency),
    }
    return {
        "uid": uid("Operation", operation.id),
        "attrs": {name: value for name, value in attributes.items() if value is not None},
        "parents": parents(operation.api, config.domain, vocabulary),
    }


def parents(api: str, domain: str | None, vocabulary: Vocabulary) -> list[dict[str, str]]:
    """Return what a resource is `in`: its API, its domain and the domains above that."""
    return [
        uid("Api", api),
        *(uid("Domain", name) for name in domains(domain, vocabulary)),
        *(uid(FOLDED_DOMAIN, name) for name in _folded_domains(domain, vocabulary)),
    ]


def labels(config: OperationConfig, vocabulary: Vocabulary) -> dict[str, str]:
    """Return those of `LABELS` that the operation's configuration gives."""
    values = {
        "domain": next(iter(domains(config.domain, vocabulary)), None),
        "owner": config.owner,
        "license": config.license,
        "classification": config.data_classification,
    }
    return {name: value for name, value in values.items() if value is not None}


def classifications_read(config: OperationConfig) -> list[str]:
    """Return the classifications that a run gains by reading from an operation."""
    return list(filter(None, [config.data_classification, "untrusted" if config.untrusted else None]))


def domains(name: str | None, vocabulary: Vocabulary) -> list[str]:
    """Return the domain and those above it. A domain that the ontology lacks stands alone."""
    if concept := vocabulary.concept(name or "", "domain"):
        return [concept.name, *vocabulary.ancestors(concept.name)]
    return [name] if name else []


def _folded_domains(name: str | None, vocabulary: Vocabulary) -> list[str]:
    """`domain: payments` is within whatever the ontology's Payments is within."""
    if name and not vocabulary.concept(name, "domain"):
        name = next((known for known in vocabulary.names("domain") if fold(known) == fold(name)), name)
    return [fold(domain) for domain in domains(name, vocabulary)]


def fold(text: str) -> str:
    """Remove differences of case and spacing from a text."""
    return " ".join(text.split()).casefold()


def folded_attribute(label: str) -> str:
    return f"folded_{label}"


def facts_record(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Convert facts for Cedar. Raises ValueError for a number that it cannot hold, even if no rule reads it."""
    for value in facts.values():
        number = Decimal(value["amount"]) * 10_000 if isinstance(value, Mapping) else value
        if not isinstance(number, str) and not -_LARGEST <= number <= _LARGEST:
            raise ValueError
    return {
        name: _money(Decimal(value["amount"]), value["currency"]) if isinstance(value, Mapping) else value
        for name, value in facts.items()
    }


def run_record(known: CallContext) -> dict[str, list[str]]:
    """Convert what a run has read for Cedar."""
    return {
        "classifications": sorted(known.classifications),
        folded_attribute("classifications"): sorted(map(fold, known.classifications)),
        "apis": sorted(known.apis),
    }


def uid(kind: str, name: str) -> dict[str, str]:
    return {"type": kind, "id": name}


def _money(amount: Decimal, currency: str) -> dict[str, Any]:
    """Cedar's decimals have four places. Rounding up keeps "more than" and "at most" exact."""
    value = f"{amount.quantize(_PLACES, context=_ROUNDING):f}"
    return {"value": {"__extn": {"fn": "decimal", "arg": value}}, "currency": currency}


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple | Set) else [value]
    # A tag that went missing would let a forbid that tests for it pass.
    scalars = (item for item in values if not isinstance(item, Mapping | list | tuple | Set | None))
    return sorted(str(item).lower() if isinstance(item, bool) else str(item) for item in scalars)


def _record(attributes: Mapping[str, str]) -> str:
    return f"{{ {', '.join(f'{name}: {kind}' for name, kind in attributes.items())} }}"

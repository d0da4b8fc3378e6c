"""The Cedar action `approve`: who may approve a call or a change, and how many people it takes.

Only the rules that name the action decide it. For a kind of request that no `permit` of theirs can be about, any one
person may approve unless a rule forbids it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, get_args

import cedarpy

from router.catalog import Entry, Revision
from router.config.manifest import NO_CURRENCY, Manifest
from router.exact import exactjson
from router.model.caller import Caller
from router.model.errors import InvalidPolicy
from router.model.vocabulary import Vocabulary
from router.policy import entities, labels, rules
from router.policy.engine import policy_of
from router.policy.rules import Rule

Kind = Literal["payment", "catalog", "policy"]
_IN_WORDS: dict[Kind, str] = {"payment": "payments", "catalog": "catalog changes", "policy": "policy changes"}
_MOST_APPROVERS = 10
_LARGEST_AMOUNT = Decimal("922337203685477")
_CONTEXT = {"environment", "facts"}


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One thing that needs approval: a call, or the part of a proposal that changes one API or the policies."""

    kind: Kind
    name: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    parents: Sequence[Mapping[str, str]] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)


def call_subject(entry: Entry, facts: Mapping[str, Any], vocabulary: Vocabulary) -> Subject:
    """Describe a call. Each is of the kind `payment`, since one that moves money may not say so."""
    operation = entities.resource(entry.operation, entry.config, vocabulary)
    return Subject(
        kind="payment",
        name=entry.operation.id,
        attributes=operation["attrs"],
        parents=operation["parents"],
        facts=facts,
    )


def api_subjects(manifest: Manifest, vocabulary: Vocabulary) -> Iterator[Subject]:
    """Describe a change to an API, once for its own labels and once for each operation that has others."""
    seen = []
    for config in (manifest, *manifest.operations.values()):
        labelled = entities.labels(manifest, vocabulary) | entities.labels(config, vocabulary)
        if labelled not in seen:
            seen.append(labelled)
            folded = {entities.folded_attribute(name): entities.fold(value) for name, value in labelled.items()}
            yield Subject(
                kind="catalog",
                name=manifest.name,
                attributes={"api": manifest.name, **labelled, **folded},
                parents=entities.parents(manifest.name, config.domain or manifest.domain, vocabulary),
            )


@dataclass(frozen=True)
class Permission:
    """Whether one person may approve one subject, and by which rules."""

    permits: Mapping[str, int]
    """By name, the rules that permit it, each with how many people it takes. Empty if the person may not."""
    reason: str


class ApprovalRules:
    """The rules that name `approve`."""

    def __init__(self, all_rules: Sequence[Rule], environment: str) -> None:
        written = [rule for rule in all_rules if _names_approve(rule)]
        self.are_written = bool(written)
        self._environment = environment
        self._counts = {rule.name: _count(rule) or 1 for rule in written}
        self._forms = [form for rule in written for form in labels.in_any_spelling(rule) or [rule]]
        self._about_amounts = {rule.name for rule in written if _compares_amount(rule)}
        self._open_kinds = {kind for kind in _IN_WORDS if not _has_permit(written, kind)}
        self._currencies = {NO_CURRENCY, *(text for rule in written for text in _currency_codes(rule))}

    def permission(self, approver: Caller, subject: Subject) -> Permission:
        """Decide whether this person may approve. A rule that cannot be evaluated refuses."""
        if not self.are_written:
            return Permission({"": 1}, "no rule says who may approve")
        lacks_amount = subject.kind == "payment" and not isinstance(subject.facts.get("amount"), Mapping)
        try:
            permits, forbids = self._matching(approver, subject, subject.facts)
            if lacks_amount:
                # It might be any amount, so a rule on amounts must let the largest pass too.
                for currency in sorted(self._currencies):
                    largest = {**subject.facts, "amount": {"amount": _LARGEST_AMOUNT, "currency": currency}}
                    permitting, forbidding = self._matching(approver, subject, largest)
                    permits = [name for name in permits if name in permitting or name not in self._about_amounts]
                    forbids += [name for name in forbidding if name in self._about_amounts]
        except (ValueError, ArithmeticError) as error:
            return Permission({}, f"the policy could not be evaluated: {str(error) or 'a value is out of range'}")
        unread = ", and its amount cannot be read" if lacks_amount and self._about_amounts else ""
        if forbids:
            return Permission({}, f"approve is forbidden by {', '.join(dict.fromkeys(forbids))}{unread}")
        if subject.kind in self._open_kinds:
            return Permission({"": 1}, "no rule forbids approve")
        if not permits:
            return Permission({}, f"no rule permits approve{unread}")
        return Permission(
            {name: self._counts[name] for name in permits}, f"approve is permitted by {', '.join(permits)}"
        )

    def still_needed(self, approvers: Sequence[Caller], subjects: Sequence[Subject]) -> int:
        """Return the fewest further people with whom every subject could be approved. The approvers are all different.

        A subject is approved once, for some approver, every rule that permits them has its number of people.
        """
        needed = 0
        for subject in subjects:
            permits = [found for approver in approvers if (found := self.permission(approver, subject).permits)]
            people = Counter(name for found in permits for name in found)
            missing = (max(count - people[name] for name, count in found.items()) for found in permits)
            needed = max(needed, min(missing, default=1))
        return needed

    def _matching(self, approver: Caller, subject: Subject, facts: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Return the names of the permits and of the forbids that apply. Raises ValueError if a rule fails."""
        principal = entities.principal(approver) | {"uid": entities.uid("Approver", approver.agent)}
        resource = {
            "uid": entities.uid("Request", subject.name),
            "attrs": {**subject.attributes, "kind": subject.kind},
            "parents": subject.parents,
        }
        request = {
            "principal": principal["uid"],
            "action": entities.uid("Action", "approve"),
            "resource": resource["uid"],
            "context": exactjson.text({"environment": self._environment, "facts": entities.facts_record(facts)}),
        }
        known = exactjson.text([principal, resource])
        found: dict[str, list[str]] = {"permit": [], "forbid": []}
        # One at a time, since Cedar names only the rules of the effect that wins.
        for rule in self._forms:
            diagnostics = cedarpy.is_authorized(request, rule.text, known).diagnostics
            if diagnostics.errors:
                raise ValueError(rule.name)
            if diagnostics.reasons:
                found[rule.tree["effect"]].append(rule.name)
        return found["permit"], found["forbid"]


def approval_rules(revision: Revision, environment: str) -> ApprovalRules:
    """Return the rules about approving that are in force in a revision."""
    in_force = policy_of(revision, environment).rules
    return revision.derived(f"approval rules {environment}", lambda: ApprovalRules(in_force, environment))


def check(draft: Sequence[Rule]) -> list[str]:
    """Return warnings about who a draft lets approve. Raises InvalidPolicy for a rule that would not do as it reads."""
    for rule in draft:
        _check_rule(rule)
    written = [rule for rule in draft if _names_approve(rule)]
    warnings = []
    for kind, words in _IN_WORDS.items():
        for rule in written:
            if rule.tree["effect"] == "forbid" and _applies(rule, kind) is True:
                way_out = " Only `router review approve --emergency` could replace them." if kind == "policy" else ""
                warnings.append(f"{rule.place}: these rules let nobody approve {words}.{way_out}")
    if written and not any(_applies(rule, "policy") is not False for rule in written):
        warnings.append("No rule says who may approve policy changes, so any one approver can replace these rules.")
    return warnings


def _check_rule(rule: Rule) -> None:
    annotations = rule.tree.get("annotations", {})
    if _names_approve(rule):
        _check_scope(rule)
        for name in annotations:
            if name != "approvers" and name.casefold().startswith("approv"):
                raise InvalidPolicy(f"The rule at {rule.place} has `@{name}`.", hint='Write `@approvers("2")`.')
        for node in rules.nodes(rule.tree):
            if (kinds := _compared_kinds(node)) and (unknown := sorted(set(kinds) - set(get_args(Kind)))):
                hint = f"Write one of {', '.join(get_args(Kind))}."
                raise InvalidPolicy(f"The rule at {rule.place}: the kind is never {unknown[0]!r}.", hint=hint)
    if "approvers" not in annotations:
        return
    if not _names_approve(rule) or rule.tree["effect"] != "permit":
        hint = 'Put it on a `permit` whose scope has `action == Action::"approve"`.'
        raise InvalidPolicy(f"The rule at {rule.place}: `@approvers` has no effect here.", hint=hint)
    if _count(rule) is None:
        message = f"The rule at {rule.place}: `@approvers` takes a number from 1 to {_MOST_APPROVERS}."
        raise InvalidPolicy(message, hint='Write `@approvers("2")`.')


def _check_scope(rule: Rule) -> None:
    """Cedar accepts a rule that can never apply, and such a forbid would stop nobody."""
    if len(set(rules.named_entities(rule.tree["action"]))) > 1:
        raise InvalidPolicy(f"The rule at {rule.place} names `approve` with another action.", hint="Write two rules.")
    if wrong := sorted({kind for kind, _ in rules.named_entities(rule.tree)} & {"Agent", "Operation"}):
        hint = 'Write `principal == Approver::"name"`, or compare `resource.id`.'
        raise InvalidPolicy(f"The rule at {rule.place}: `approve` has no `{wrong[0]}`.", hint=hint)
    if unknown := sorted({name for owner, name in rules.attributes(rule.tree) if owner == "context"} - _CONTEXT):
        hint = "Its context has `environment` and `facts`."
        raise InvalidPolicy(f"The rule at {rule.place}: `approve` has no `context.{unknown[0]}`.", hint=hint)


def _names_approve(rule: Rule) -> bool:
    return "approve" in rules.named_actions(rule)


def _count(rule: Rule) -> int | None:
    counts = {str(number): number for number in range(1, _MOST_APPROVERS + 1)}
    return counts.get(rule.tree.get("annotations", {}).get("approvers"))


def _compares_amount(rule: Rule) -> bool:
    """Say whether the rule reads the amount, beyond testing that there is one."""
    return any(rules.path_of(node) == ("context", "facts", "amount") for node in rules.nodes(rule.tree))


def _currency_codes(rule: Rule) -> Iterator[str]:
    texts = (node.get("Value") for node in rules.nodes(rule.tree))
    return (text for text in texts if isinstance(text, str) and len(text) == 3 and text.isupper())


def _has_permit(written: Sequence[Rule], kind: Kind) -> bool:
    return any(rule.tree["effect"] == "permit" and _applies(rule, kind) is not False for rule in written)


def _applies(rule: Rule, kind: Kind) -> bool | None:
    """Say whether the rule applies to every request of this kind, or to none. None means that it depends."""
    principal, resource = (rule.tree[name]["op"] for name in ("principal", "resource"))
    parts = [principal == "All" or None, resource == "All" or (False if (kind, resource) == ("policy", "in") else None)]
    for clause in rule.tree["conditions"]:
        value = _value(clause["body"], kind)
        parts.append(value if clause["kind"] == "when" else _not(value))
    return _all(parts)


def _value(node: Any, kind: Kind) -> bool | None:
    """Evaluate a condition knowing only the kind of the request. None means that it depends on more."""
    if (kinds := _compared_kinds(node)) is not None:
        return (kind in kinds) != ("!=" in node)
    match node:
        case {"Value": bool(value)}:
            return value
        case {"!": {"arg": operand}}:
            return _not(_value(operand, kind))
        case {"&&": {"left": left, "right": right}}:
            return _all([_value(left, kind), _value(right, kind)])
        case {"||": {"left": left, "right": right}}:
            return _not(_all([_not(_value(left, kind)), _not(_value(right, kind))]))
        case {"has": {"left": left, "attr": str(name)}}:
            has_no_facts = kind != "payment" and rules.path_of(left) == ("context", "facts")
            has_no_labels = kind == "policy" and rules.path_of(left) == ("resource",) and name != "kind"
            return False if has_no_facts or has_no_labels else None
    return None


def _compared_kinds(node: Any) -> list[Any] | None:
    """If the node compares `resource.kind` with texts, return them."""
    sides = node.get("==") or node.get("!=") or node.get("contains")
    for side, other in (("left", "right"), ("right", "left")) if isinstance(sides, dict) else ():
        if rules.path_of(sides.get(side)) == ("resource", "kind"):
            texts = [member.get("Value") for member in sides[other].get("Set", [sides[other]])]
            return texts if all(isinstance(text, str) for text in texts) else None
    return None


def _not(value: bool | None) -> bool | None:
    return None if value is None else not value


def _all(values: Sequence[bool | None]) -> bool | None:
    return False if False in values else None if None in values else True

"""Evaluating Cedar rules. A decision depends on nothing but its inputs, so decisions are cached."""

from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from itertools import chain
from typing import Any

import cedarpy

from router.catalog import Revision
from router.config.manifest import OperationConfig
from router.config.settings import DEV
from router.exact import exactjson
from router.model.call_context import EMPTY_CONTEXT, CallContext
from router.model.caller import Caller
from router.model.governance import Decision
from router.model.personal import PERSONAL_CLASSES
from router.model.results import Operation
from router.model.vocabulary import Vocabulary
from router.policy import entities, labels, rules
from router.policy.rules import Rule

_STARTER = '@id("starter") permit (principal, action, resource);'
_MOST_CACHED = 20_000
_FAILED = "the policy could not be evaluated"
_OUT_OF_RANGE = "a value is out of range"
OUT_OF_RANGE = Decision(verdict="denied", rules=(), reason=f"{_FAILED}: {_OUT_OF_RANGE}")
_NO_CONTEXT = b"{}"
_Answer = tuple[bool, tuple[str, ...], str]
"""Whether the action is allowed, the rules that say so, and why in words."""


class _ActionRules:
    """The rules that can apply to one action."""

    def __init__(self, applicable: Sequence[Rule]) -> None:
        self.rules = applicable
        self.compiled = cedarpy.PolicySet.from_str("\n".join(rule.text for rule in applicable))
        self.reads_context = any("context" in rule.text for rule in applicable)
        self.has_permit = any(rule.tree["effect"] == "permit" for rule in applicable)

    def names(self, ids: Sequence[str]) -> tuple[str, ...]:
        numbers = sorted(int(policy_id.removeprefix("policy")) for policy_id in ids)
        return tuple(dict.fromkeys(self.rules[number].name for number in numbers))


class Policy:
    """One set of rules in one environment. With no files, `dev` permits everything and any other permits nothing."""

    def __init__(self, files: Mapping[str, str] | None, environment: str) -> None:
        self.is_missing = files is None and environment != DEV
        self.rules = rules.parse({"starter": _STARTER} if files is None and environment == DEV else files or {})
        self._environment = environment
        evaluated = [form for rule in self.rules for form in labels.in_any_spelling(rule) or [rule]]
        self._by_action = {
            action: _ActionRules([rule for rule in evaluated if _applies_to(rule, action)])
            for action in (*entities.ACTIONS, *entities.NAMED_ACTIONS)
        }
        about_calls = self._by_action["call"].rules, self._by_action["call_unattended"].rules
        read = {name for rule in chain(*about_calls) for owner, name in rules.attributes(rule.tree) if owner != "facts"}
        self.reads_run = "run" in read
        """Whether a call's decision can depend on what its run has read."""
        self.reads_carries = "carries" in read
        """Whether it can depend on the personal classes in its request."""
        self.withholds_nothing = not self._by_action["reveal"].rules
        self.withheld = lru_cache(maxsize=1024)(self._withheld)
        self._parsed = lru_cache(maxsize=1024)(_parse)
        self._ask = lru_cache(maxsize=_MOST_CACHED)(self._evaluate)
        self._decide = lru_cache(maxsize=1024)(self._decision)
        discovery = self._by_action["discover"].rules
        self.hides_nothing = any(map(_is_blanket_permit, discovery)) and all(map(_cannot_hide, discovery))
        self._read_by_discovery = {name for rule in discovery for _, name in rules.attributes(rule.tree)}
        self._read_by_discovery |= {kind for rule in discovery for kind, _ in rules.named_entities(rule.tree)}
        self.discovery_reads_names = not self._read_by_discovery.isdisjoint({"id", "path", "Operation"})
        """Whether discovery can differ between operations that differ only in their names and paths."""

    def decide(
        self, principal: bytes, resource: bytes, facts: Mapping[str, Any], known: CallContext = EMPTY_CONTEXT
    ) -> Decision:
        """Decide whether a call is hidden, denied, in need of approval or allowed. The entities come as JSON."""
        try:
            context: dict[str, Any] = {"facts": entities.facts_record(facts)}
            if self.reads_run:
                context["run"] = entities.run_record(known)
            if self.reads_carries:
                context["carries"] = sorted(known.carries)
            return self._decide(principal, resource, exactjson.dumps(context))
        except (ValueError, ArithmeticError):
            return OUT_OF_RANGE

    def context_for_audit(self, known: CallContext) -> dict[str, list[str]]:
        """Return the parts of a call's context that the rules read, for its audit record."""
        names = ["classifications", "apis"] if self.reads_run else []
        if self.reads_carries:
            names.append("carries")
        return {name: sorted(getattr(known, name)) for name in names}

    def rules_reading(self, parts: Set[str]) -> tuple[str, ...]:
        """Name the rules that read any of these parts of a call's context, such as `facts`."""
        return tuple(
            rule.name
            for rule in self.rules
            if any(owner == "context" and name in parts for owner, name in rules.attributes(rule.tree))
        )

    def rests_on_run(self, decision: Decision) -> bool:
        """Return whether a rule behind this decision reads the run and no fact, so no argument can change it."""
        for rule in self.rules:
            if rule.name in decision.rules:
                read = {name for _, name in rules.attributes(rule.tree)}
                if "run" in read and read.isdisjoint({"facts", "carries"}):
                    return True
        return False

    def principal_key(self, caller: Caller) -> bytes:
        """Reduce a caller to the attributes that the `discover` rules read, so that callers share cached answers."""
        entity = self._reduced(entities.principal(caller))
        if "tags" not in self._read_by_discovery:
            entity["tags"] = {}
        return exactjson.dumps(entity)

    def resource_key(self, operation: Operation, config: OperationConfig, vocabulary: Vocabulary) -> bytes:
        """Reduce an operation to the attributes that the `discover` rules read, likewise."""
        entity = self._reduced(entities.resource(operation, config, vocabulary))
        if "Operation" not in self._read_by_discovery:
            entity["uid"] = entities.uid("Operation", "")
        return exactjson.dumps(entity)

    def discovers(self, principal_key: bytes, resource_key: bytes) -> bool:
        """Return whether a caller with this principal key may discover an operation with this resource key."""
        return self._ask("discover", principal_key, resource_key, _NO_CONTEXT)[0]

    def _reduced(self, entity: dict[str, Any]) -> dict[str, Any]:
        read = self._read_by_discovery
        return entity | {"attrs": {name: value for name, value in entity["attrs"].items() if name in read}}

    def _withheld(self, principal: bytes, resource: bytes) -> frozenset[str]:
        """Return the personal classes that this caller may not be shown in this operation's replies."""
        return frozenset(name for name in PERSONAL_CLASSES if not self._may_reveal(principal, resource, name))

    def _may_reveal(self, principal: bytes, resource: bytes, personal_class: str) -> bool:
        """Until some rule permits `reveal` by name, it is allowed wherever no rule forbids it or fails."""
        allowed, names, reason = self._ask("reveal", principal, resource, exactjson.dumps({"class": personal_class}))
        return allowed or not (self._by_action["reveal"].has_permit or names or reason.startswith(_FAILED))

    def _decision(self, principal: bytes, resource: bytes, context: bytes) -> Decision:
        allowed, names, reason = self._ask("discover", principal, resource, _NO_CONTEXT)
        if not allowed:
            return Decision(verdict="hidden", rules=names, reason=reason)
        allowed, names, reason = self._in_context("call", principal, resource, context)
        if not allowed:
            return Decision(verdict="denied", rules=names, reason=reason)
        unattended, others, why_not = self._in_context("call_unattended", principal, resource, context)
        if unattended:
            return Decision(verdict="allowed", rules=tuple(dict.fromkeys(names + others)), reason=reason)
        failed = why_not.startswith(_FAILED)
        return Decision(verdict="denied" if failed else "needs_approval", rules=others, reason=why_not)

    def _in_context(self, action: str, principal: bytes, resource: bytes, context: bytes) -> _Answer:
        if self._by_action[action].reads_context:
            return self._evaluate(action, principal, resource, context)
        return self._ask(action, principal, resource, _NO_CONTEXT)

    def _evaluate(self, action: str, principal: bytes, resource: bytes, context: bytes) -> _Answer:
        action_rules = self._by_action[action]
        ids, parsed = self._parsed(principal, resource)
        known = "" if context == _NO_CONTEXT else f",{context[1:-1].decode()}"
        request = {
            **ids,
            "action": entities.uid("Action", action),
            "context": f'{{"environment":"{self._environment}"{known}}}',
        }
        answer = cedarpy.is_authorized(request, action_rules.compiled, parsed)
        # Cedar skips a rule that fails, which would let a failing forbid allow. Its message may quote a value.
        if errors := answer.diagnostics.errors:
            policy_ids = [f"policy{number}" for number in range(len(action_rules.rules))]
            names = action_rules.names([name for name in policy_ids if any(f"`{name}`" in error for error in errors)])
            return False, names, f"{_FAILED}: {', '.join(names) or _OUT_OF_RANGE}"
        names = action_rules.names(answer.diagnostics.reasons)
        if not names:
            return False, (), f"no rule permits {action}"
        verb = "permitted" if answer.allowed else "forbidden"
        return answer.allowed, names, f"{action} is {verb} by {', '.join(names)}"


def policy_of(revision: Revision, environment: str) -> Policy:
    """Return the policy in force in a revision, which is compiled once."""
    return revision.derived(f"policy {environment}", lambda: Policy(revision.policies(), environment))


def _parse(principal: bytes, resource: bytes) -> tuple[dict[str, Any], Any]:
    ids = {"principal": exactjson.loads(principal)["uid"], "resource": exactjson.loads(resource)["uid"]}
    text = f"[{principal.decode()},{resource.decode()}]"
    try:
        return ids, cedarpy.Entities.from_json_str(text)
    except ValueError:
        # Given as text, they fail in the evaluation, which denies.
        return ids, text


def _applies_to(rule: Rule, action: str) -> bool:
    scope = rule.tree["action"]
    if scope["op"] == "All":
        return action in entities.ACTIONS
    return ("Action", action) in rules.named_entities(scope)


def _is_blanket_permit(rule: Rule) -> bool:
    return _cannot_hide(rule) and rule.tree["principal"]["op"] == rule.tree["resource"]["op"] == "All"


def _cannot_hide(rule: Rule) -> bool:
    """A condition might fail to evaluate, and so deny."""
    return rule.tree["effect"] == "permit" and not rule.tree["conditions"]

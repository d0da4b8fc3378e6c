"""The most and the least that a policy could allow, when facts or a caller's attributes are not known.

Each test that reads something unknown is replaced by the constant that favours the caller, or that does not.
Tests are taken to be independent, so the true answers lie between the two, and may not touch either.
"""

import json
from collections.abc import Set
from typing import Any

import cedarpy

from router.policy import Policy, rules

ATTRIBUTES, USER = "attributes", "user"


def reads(tree: Any) -> set[str]:
    """What a rule or a test reads that differs between calls of one agent."""
    found = set(rules.attributes(tree))
    names = {f"facts.{name}" for owner, name in found if owner == "facts"}
    return names | {name for name, read in ((ATTRIBUTES, ("", "tags")), (USER, ("principal", "user"))) if read in found}


def bound(policy: Policy, unknown: Set[str], environment: str, *, best: bool) -> Policy:
    if not any(reads(rule.tree) & unknown for rule in policy.rules):
        return policy
    texts = []
    for rule in policy.rules:
        applies = best == (rule.tree["effect"] == "permit")
        conditions = [
            one | {"body": _settled(one["body"], unknown, applies == (one["kind"] == "when"))}
            for one in rule.tree["conditions"]
        ]
        tree = {**rule.tree, "conditions": conditions, "annotations": {"id": rule.name}}
        document = {"templates": {}, "staticPolicies": {"policy0": tree}, "templateLinks": []}
        texts.append(cedarpy.policies_from_json_str(json.dumps(document)))
    return Policy({"bound": "\n".join(texts)}, environment)


def _settled(test: dict[str, Any], unknown: Set[str], wanted: bool) -> dict[str, Any]:
    if not reads(test) & unknown:
        return test
    ((operator, parts),) = test.items()
    if operator in ("&&", "||"):
        return {operator: {side: _settled(part, unknown, wanted) for side, part in parts.items()}}
    if operator == "!":
        return {"!": {"arg": _settled(parts["arg"], unknown, not wanted)}}
    # A fact that a manifest declares is always there: a call without it is refused before policy is asked.
    return {"Value": wanted or (operator == "has" and not reads(test) & {ATTRIBUTES, USER})}

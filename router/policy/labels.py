"""Rules about a manifest's labels, such as its classification, hold in any case and spacing.

A rule that compares a label with a text is evaluated twice: as it is written, and with both sides folded. A forbid
applies if either form does, and a permit only if both do. So `Restricted` cannot slip past a rule about "restricted",
and a difference in spelling never grants what the rule as written would refuse.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import cedarpy

from router.policy.entities import FOLDED_DOMAIN, LABELS, fold, folded_attribute
from router.policy.rules import Rule, attributes, named_entities, path_of

_COMPARISONS = {"==", "!=", "contains", "containsAny", "containsAll"}
_READ = ("context", "run", "classifications")


def in_any_spelling(rule: Rule) -> list[Rule] | None:
    """Return the rules to evaluate in this one's place, under its name, or None if it nests too deep to rewrite."""
    names = {name for _, name in attributes(rule.tree)} | {kind for kind, _ in named_entities(rule.tree)}
    if names.isdisjoint({*LABELS, "Domain", "classifications"}):
        return [rule]
    try:
        written = _balanced(rule.tree)
        folded = _folded(written)
        if folded == written:
            return [rule]
        if written["effect"] == "forbid":
            return [rule, _with_tree(rule, folded)]
        return [_with_tree(rule, {**written, "conditions": written["conditions"] + folded["conditions"]})]
    except (ValueError, RecursionError):
        return None


def _with_tree(rule: Rule, tree: Mapping[str, Any]) -> Rule:
    document = {"templates": {}, "staticPolicies": {"policy0": tree}, "templateLinks": []}
    return replace(rule, tree=tree, text=cedarpy.policies_from_json_str(json.dumps(document)))


def _folded(node: Any) -> Any:
    if isinstance(node, list):
        return [_folded(part) for part in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"type", "id"} and node["type"] == "Domain":
        return {"type": FOLDED_DOMAIN, "id": fold(node["id"])}
    match node:
        case {"like": {"left": left, "pattern": pattern}} if label := _label(left):
            parts = [part if part == "Wildcard" else {"Literal": part["Literal"].casefold()} for part in pattern]
            return {"like": {"left": label, "pattern": parts}}
        case _ if len(node) == 1 and not _COMPARISONS.isdisjoint(node):
            ((operator, sides),) = node.items()
            for side, other in (("left", "right"), ("right", "left")):
                if (label := _label(sides.get(side))) and (texts := _texts(sides.get(other))):
                    return {operator: {side: label, other: texts}}
                if path_of(sides.get(side)) == _READ and (label := _label(sides.get(other))):
                    return {operator: {side: _label(sides[side]), other: label}}
    return {key: _folded(part) for key, part in node.items()}


def _label(node: Any) -> dict[str, Any] | None:
    """If the node reads a label, or is a set of just that, return the node that reads the folded label."""
    match node:
        case {"Set": [only]} if label := _label(only):
            return {"Set": [label]}
    match path_of(node):
        case ("resource", name) if name in LABELS:
            return {".": {"left": {"Var": "resource"}, "attr": folded_attribute(name)}}
        case path if path == _READ:
            return {".": {**node["."], "attr": folded_attribute("classifications")}}
    return None


def _texts(node: Any) -> dict[str, Any] | None:
    """If the node is a text or a set of texts, return its folded form."""
    match node:
        case {"Value": str(text)}:
            return {"Value": fold(text)}
        case {"Set": list(members)} if all(texts := [_texts(member) for member in members]):
            return {"Set": texts}
    return None


def _balanced(node: Any) -> Any:
    """Regroup long chains of `&&` and `||`, keeping their order, since Cedar reads JSON only 128 levels deep."""
    if isinstance(node, list):
        return [_balanced(part) for part in node]
    if not isinstance(node, dict):
        return node
    for operator in ("&&", "||"):
        if isinstance(node.get(operator), dict) and node[operator].keys() == {"left", "right"}:
            return _joined(operator, [_balanced(operand) for operand in _operands(operator, node)])
    return {key: _balanced(part) for key, part in node.items()}


def _operands(operator: str, node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if operator in node:
        yield from _operands(operator, node[operator]["left"])
        yield from _operands(operator, node[operator]["right"])
    else:
        yield node


def _joined(operator: str, operands: list[Any]) -> Any:
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return {operator: {"left": _joined(operator, operands[:half]), "right": _joined(operator, operands[half:])}}

"""Reading policy files into named rules, and checking them against the schema."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cedarpy

from router.config.manifest import Manifest
from router.exact.text import decode_text
from router.model.errors import InvalidPolicy, did_you_mean
from router.policy import entities

_LARGEST = 1_000_000
_DEEPEST = 30
_LONGEST_CHAIN = 200
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\n]*|&&|\|\||\w+|\S', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One Cedar policy statement, with its place in a file, its text and its syntax tree."""

    name: str
    """Its `@id`, or else its file and line, with `#2` for the second rule on that line."""
    place: str
    text: str
    tree: Mapping[str, Any]


def read_files(source: str | os.PathLike[str], *, may_be_empty: bool = False) -> dict[str, str]:
    """Read one file, or the `.cedar` files in and below a folder."""
    path, files = Path(source), {}
    for file in sorted(path.rglob("*.cedar")) if path.is_dir() else [path]:
        try:
            if file.stat().st_size > _LARGEST or not file.is_file():
                raise ValueError(f"a policy is a file of at most {_LARGEST:,} bytes")
            files[file.name if file == path else file.relative_to(path).as_posix()] = decode_text(file.read_bytes())
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InvalidPolicy(f"{file} cannot be read: {cause}.", hint="Name a .cedar file or a folder.") from None
    if not files and not may_be_empty:
        raise InvalidPolicy(f"{path} holds no .cedar file.", hint="Name a .cedar file, or a folder of them.")
    return files


def parse(files: Mapping[str, str]) -> list[Rule]:
    """Split files into rules. Each rule is parsed alone, because Cedar's parser names no line in its errors."""
    rules: dict[str, Rule] = {}
    for file, content in sorted(files.items()):
        on_line: Counter[int] = Counter()
        for line, text in _statements(file, content):
            on_line[line] += 1
            place = f"{file}:{line}" if on_line[line] == 1 else f"{file}:{line}#{on_line[line]}"
            try:
                found = list(json.loads(cedarpy.policies_to_json_str(text))["staticPolicies"].values())
            except ValueError as error:
                raise InvalidPolicy(f"The rule at {place} cannot be read: {error}.") from None
            if len(found) != 1:
                raise InvalidPolicy(f"The rule at {place} is a template.", hint="Write its principal and resource.")
            name = found[0].get("annotations", {}).get("id") or place
            if name in rules:
                raise InvalidPolicy(f"The rules at {rules[name].place} and {place} are both named {name!r}.")
            rules[name] = Rule(name=name, place=place, text=text, tree=found[0])
    return list(rules.values())


def validate(rules: Sequence[Rule], manifests: Sequence[Manifest]) -> list[str]:
    """Check rules against the schema, and return warnings about names that the catalog lacks. Raises InvalidPolicy."""
    declared = [
        (name, entities.type_of(fact))
        for manifest in manifests
        for config in (manifest, *manifest.operations.values())
        for name, fact in config.facts.items()
        if re.fullmatch(r"[\w .-]+", name)
    ]
    facts, apis = dict(declared), {manifest.name for manifest in manifests}
    # A rule that leaves `action` open is not about the named actions, so it need not fit their contexts.
    _check_types([rule for rule in rules if not named_actions(rule)], entities.schema(facts))
    _check_types([rule for rule in rules if named_actions(rule)], entities.schema(facts, with_named_actions=True))
    warnings = []
    for rule in rules:
        for owner, name in attributes(rule.tree):
            if not (owner == "run" and "run" in facts):
                _check_attribute(rule, owner, name)
            if owner == "facts" and name not in facts:
                warnings.append(f"{rule.place}: no manifest declares the fact `{name}`.{did_you_mean(name, facts)}")
            elif owner == "facts" and len({kind for other, kind in declared if other == name}) > 1:
                problem = f"manifests give the fact `{name}` several types; a call with the wrong one is denied."
                warnings.append(f"{rule.place}: {problem}")
        for kind, name in named_entities(rule.tree):
            if kind in ("Api", "Operation") and (api := name.partition("/")[0]) not in apis:
                warnings.append(f"{rule.place}: the catalog has no API {api!r}.{did_you_mean(api, apis)}")
    return list(dict.fromkeys(warnings))


def named_actions(rule: Rule) -> list[str]:
    """Return those of `entities.NAMED_ACTIONS` that the rule's scope names."""
    return [name for _, name in named_entities(rule.tree["action"]) if name in entities.NAMED_ACTIONS]


def _check_types(rules: Sequence[Rule], schema: str) -> None:
    for error in cedarpy.validate_policies("\n".join(rule.text for rule in rules), schema).errors:
        cause = re.sub(r"for policy `policy\d+`, ", "", error.error)
        number = error.policy_id.removeprefix("policy")
        message = f"The rule at {rules[int(number)].place if number.isdigit() else '?'}: {cause}."
        for name in entities.NAMED_ACTIONS:
            if f'unrecognized action `Action::"{name}"`' in cause:
                hint = f'Name it in the scope of the rule: `(principal, action == Action::"{name}", resource)`.'
                raise InvalidPolicy(message, hint=hint)
        raise InvalidPolicy(message)


def attributes(tree: Any) -> Iterator[tuple[str, str]]:
    """Yield each attribute that is read or tested, after the variable or attribute that holds it."""
    for node in nodes(tree):
        if "attr" in node and isinstance(left := node.get("left"), dict):
            owner = left.get("Var") or left.get(".", {}).get("attr", "")
            for name in node["attr"] if isinstance(node["attr"], list) else [node["attr"]]:
                yield owner, name
                owner = name
        elif "hasTag" in node or "getTag" in node:
            yield "", "tags"


def named_entities(tree: Any) -> Iterator[tuple[str, str]]:
    return ((node["type"], node["id"]) for node in nodes(tree) if node.keys() == {"type", "id"})


def path_of(node: Any) -> tuple[str, ...]:
    """Return the names in an expression such as `resource.cost.currency`, or nothing for any other expression."""
    match node:
        case {"Var": str(name)}:
            return (name,)
        case {".": {"left": left, "attr": str(name)}} if owner := path_of(left):
            return (*owner, name)
    return ()


def _check_attribute(rule: Rule, owner: str, name: str) -> None:
    """Cedar takes a `has` of a misspelt attribute for false, and a forbid would then never apply."""
    declared = list(entities.RUN if owner == "run" else entities.ATTRIBUTES.get(owner, ()))
    if owner == "resource" and "approve" in named_actions(rule):
        declared = list(entities.REQUEST)
    if owner == "context":
        contexts = [entities.NAMED_ACTIONS[action].context for action in named_actions(rule)]
        declared = ["environment", *entities.CALL_CONTEXT, *(key for context in contexts for key in context)]
    known = [attribute.rstrip("?") for attribute in declared]
    if known and name not in known:
        raise InvalidPolicy(f"The rule at {rule.place}: `{owner}` has no `{name}`.{did_you_mean(name, known)}")


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _statements(file: str, content: str) -> Iterator[tuple[int, str]]:
    start, depth, chained = None, 0, 0
    for token in _TOKEN.finditer(content):
        if token[0].startswith("//"):
            continue
        start = token.start() if start is None else start
        depth += (token[0] in "([{") - (token[0] in ")]}")
        chained += token[0] in ("&&", "||", "+", "-", "*", ".", "if")
        # Cedar's parser recurses, and would take the process down with it.
        if depth > _DEEPEST or chained > _LONGEST_CHAIN:
            message = f"A rule in {file} nests over {_DEEPEST} deep, or has over {_LONGEST_CHAIN} operators."
            raise InvalidPolicy(message, hint="Split it, or test against a set with `contains`.")
        if token[0] == ";":
            yield content.count("\n", 0, start) + 1, content[start : token.end()]
            start, depth, chained = None, 0, 0
    if start is not None:
        yield content.count("\n", 0, start) + 1, content[start:]

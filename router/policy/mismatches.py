"""Warnings about names and values in rules that nothing in the catalog has, or that it spells in another way."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from router.catalog import Revision
from router.config.manifest import Manifest
from router.model.errors import InvalidPolicy, did_you_mean
from router.model.personal import PERSONAL_CLASSES
from router.model.vocabulary import Vocabulary
from router.policy import approving, entities, labels, rules
from router.policy.engine import policy_of
from router.policy.entities import LABELS, fold
from router.policy.rules import Rule

_ENTITY_SUBJECTS = {"Api": "api", "Operation": "id", "Domain": "domain", "Role": "role", "Agent": "agent"}
_NOUNS = {"api": "API", "id": "operation", "provides": "capability", "read": "classification"}
_FOLDED = (*LABELS, "read")
_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY", "POST", "PUT", "PATCH", "DELETE", "TRACE")
_FIXED = {"effect": ("read", "write"), "method": _METHODS, "personal class": PERSONAL_CLASSES}
_ENVIRONMENT = re.compile(r"[a-z][a-z0-9_-]{0,31}")


@dataclass(frozen=True)
class _Comparand:
    """A text that a rule compares something with."""

    subject: str
    """An attribute of the resource, or `currency`, `environment`, `role`, `agent`, `personal class` or `read`.

    The last stands for the classifications that a run has read.
    """
    text: str
    glob: str | None = None
    """For `like`, the pattern as `fnmatch` reads it."""

    def matches(self, value: str) -> bool:
        return fnmatchcase(value, self.glob) if self.glob else value == self.text

    def respells(self, value: str) -> bool:
        """Whether only case or spacing keeps the value from matching."""
        alike = fnmatchcase(fold(value), self.glob.casefold()) if self.glob else fold(value) == fold(self.text)
        return alike and not self.matches(value)


def policy_warnings(revision: Revision, environment: str) -> list[str]:
    """Return the warnings that loading the rules in force would give, with the catalog as it is now."""
    try:
        return draft_warnings(policy_of(revision, environment).rules, revision, environment)
    except InvalidPolicy as error:
        # A manifest may have changed a fact's type since the rules were loaded.
        return [error.message]


def draft_warnings(draft: Sequence[Rule], revision: Revision, environment: str) -> list[str]:
    """Return every warning for these rules over this catalog. Raises InvalidPolicy."""
    manifests = [version.manifest for version in revision.versions()]
    warnings = rules.validate(draft, manifests)
    subjects = {comparand.subject for rule in draft for comparand in _comparands(rule.tree)}
    names_operations = "id" in subjects or "path" in subjects
    operations = [(operation.id, operation.path) for operation in revision.operations()] if names_operations else []
    return warnings + unmatched(draft, manifests, operations, revision.vocabulary, environment)


def unmatched(
    draft: Sequence[Rule],
    manifests: Sequence[Manifest],
    operations: Collection[tuple[str, str]],
    vocabulary: Vocabulary,
    environment: str,
) -> list[str]:
    """Return the warnings that `rules.validate` does not give. `operations` holds each operation's id and path."""
    known = _values(manifests, vocabulary)
    known["id"], known["path"] = {name for name, _ in operations}, {path for _, path in operations}
    warnings = approving.check(draft)
    for rule in draft:
        if labels.in_any_spelling(rule) is None:
            warnings.append(f"{rule.place}: it nests so deep that its labels must be spelt exactly. Split it.")
        # An exception to a forbid that matches nothing lets nothing through, so it may wait for a later API.
        is_forbid = rule.tree["effect"] == "forbid"
        required = [clause for clause in rule.tree["conditions"] if not (is_forbid and clause["kind"] == "unless")]
        must_match = set(_comparands({**rule.tree, "conditions": required}))
        missing_apis = {name.partition("/")[0] for _, name in rules.named_entities(rule.tree)} - known["api"]
        for comparand in _comparands(rule.tree):
            values = known[comparand.subject]
            if comparand.subject in ("api", "id") and comparand.text.partition("/")[0] in missing_apis:
                continue  # `rules.validate` has warned of it.
            if comparand.subject in ("currency", "environment", "role", "agent", *_FIXED):
                found = _impossible(comparand, environment)
            elif not (found := _respellings(comparand, values, rule)):
                may_wait = comparand.subject in _FOLDED and comparand not in must_match
                is_there = any(comparand.matches(value) or comparand.respells(value) for value in values)
                found = [] if may_wait or is_there else [_absent(comparand, values)]
            warnings += [f"{rule.place}: {warning}" for warning in found]
    return list(dict.fromkeys(warnings))


def spelling_warnings(in_force: Sequence[Rule], manifest: Manifest, vocabulary: Vocabulary) -> list[str]:
    """Warn, at onboarding, where a rule in force spells this API's name or one of its labels in another way."""
    known = _values([manifest], vocabulary)
    warnings = (
        f"The rule at {rule.place}: {warning}"
        for rule in in_force
        for comparand in _comparands(rule.tree)
        for warning in _respellings(comparand, known[comparand.subject], rule)
    )
    return list(dict.fromkeys(warnings))


def environment_problem(name: str, environment: str) -> str | None:
    """Say why an environment's name looks like a mistake. Naming another deployment's environment is none."""
    if not _ENVIRONMENT.fullmatch(name):
        return f"no environment can be named {name!r}, since names are in lower case and have no spaces."
    if name != environment and (name.startswith(environment) or environment.startswith(name)):
        return f"this environment is {environment!r}, which {name!r} does not match."
    return None


def _values(manifests: Iterable[Manifest], vocabulary: Vocabulary) -> defaultdict[str, set[str]]:
    """Collect what the manifests declare, by the attribute that rules read it as."""
    known = defaultdict[str, set[str]](set)
    for manifest in manifests:
        known["api"].add(manifest.name)
        known["provides"].update(name for config in manifest.operations.values() for name in config.provides)
        for config in (manifest, *manifest.operations.values()):
            known["domain"].update(entities.domains(config.domain, vocabulary))
            known["read"].update(entities.classifications_read(config))
            for name, value in entities.labels(config, vocabulary).items():
                known[name].add(value)
    return known


def _respellings(comparand: _Comparand, values: Collection[str], rule: Rule) -> list[str]:
    spelt = {other.text for other in _comparands(rule.tree) if other.subject == comparand.subject} if values else set()
    effect = "That can refuse a call, but never grant one" if comparand.subject in _FOLDED else "They do not match"
    noun = _NOUNS.get(comparand.subject, comparand.subject)
    return [
        f"it says {comparand.text!r}, and the catalog has the {noun} {value!r}. {effect}. Spell them alike."
        for value in sorted(filter(comparand.respells, values))[:3]
        if value not in spelt
    ]


def _absent(comparand: _Comparand, values: Collection[str]) -> str:
    noun = _NOUNS.get(comparand.subject, comparand.subject)
    return f"nothing in the catalog has the {noun} {comparand.text!r}.{did_you_mean(comparand.text, values)}"


def _impossible(comparand: _Comparand, environment: str) -> list[str]:
    """Warn of a value that can never occur, for subjects whose values do not come from the catalog."""
    subject, text = comparand.subject, comparand.text
    if subject in _FIXED and not any(map(comparand.matches, _FIXED[subject])):
        return [f"the {subject} is never {text!r}. Write one of {', '.join(_FIXED[subject])}."]
    if subject == "currency" and text != text.strip().upper():
        return [f"a currency is never {text!r}. Write {text.strip().upper()!r}."]
    if subject == "environment" and not comparand.glob and (problem := environment_problem(text, environment)):
        return [problem]
    if subject in ("role", "agent") and text != text.strip():
        return [f"the {subject} {text!r} has a space around its name."]
    return []


def _comparands(tree: Any) -> Iterator[_Comparand]:
    for kind, name in rules.named_entities(tree):
        if kind in _ENTITY_SUBJECTS:
            yield _Comparand(_ENTITY_SUBJECTS[kind], name)
    for node in rules.nodes(tree):
        if "pattern" in node and (subject := _subject(node.get("left"))):
            literals = [None if part == "Wildcard" else part["Literal"] for part in node["pattern"]]
            glob = "".join("*" if literal is None else escape(literal) for literal in literals)
            yield _Comparand(subject, "".join(literal or "*" for literal in literals), glob)
        elif node.keys() == {"left", "right"}:
            for side, other in (("left", "right"), ("right", "left")):
                if subject := _subject(node[side]):
                    texts = (member.get("Value") for member in node[other].get("Set", [node[other]]))
                    yield from (_Comparand(subject, text) for text in texts if isinstance(text, str))


def _subject(node: Any) -> str | None:
    match rules.path_of(node):
        case ("resource", "cost", "currency") | ("context", "facts", _, "currency"):
            return "currency"
        case ("context", "environment"):
            return "environment"
        case ("context", "run", "classifications"):
            return "read"
        case ("context", "run", "apis"):
            return "api"
        case ("context", "carries") | ("context", "class"):
            return "personal class"
        case ("principal", "name"):
            return "agent"
        case ("resource", name) if name != "kind":
            return name
    return None

"""The path of a call through the graph, from the agent to the provider, laid out as a tree."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from router.audit import Record
from router.compliance import story
from router.compliance.administration import in_words

WIDTH = 350
_INDENT, _GAP, _PADDING, _LINE = 16, 9, 8, 15
_LETTER = 7.3
"""The width of a letter of the widest common monospace font, at the labels' 12 pixels."""
_MOST_LINES, _MOST_OPERATIONS = 3, 6
_GOOD = ("ok", "allowed", "approved", "confirmed", "applied")
_WAITING = ("needs_approval", "approval_required", "confirmation_required", "partly_approved", "running", "unknown")


@dataclass(frozen=True)
class Node:
    relation: str
    """How it is reached from its parent, such as `provided by the operation`."""
    label: str
    tone: str = ""
    children: list["Node"] = field(default_factory=list)


@dataclass(frozen=True)
class Box:
    node: Node
    lines: Sequence[str]
    x: int
    y: int
    edge: str
    """The SVG path from its parent, or nothing for the root."""

    @property
    def width(self) -> int:
        return WIDTH - self.x - 1

    @property
    def height(self) -> int:
        return _LINE * (len(self.lines) + 1) + _PADDING


def tone_of(outcome: str | None) -> str:
    """Return `good`, `waiting` or `bad`, for an outcome or a verdict."""
    return "" if outcome is None else "good" if outcome in _GOOD else "waiting" if outcome in _WAITING else "bad"


def picture(call: Sequence[Record], records: Sequence[Record]) -> list[Box]:
    """Lay out one call. `records` are all those of the page, in order, and so include the search that led to it."""
    first = call[0]
    nodes = _workflow(call) or list(_operations(call))
    requested = next((record.details["requested"] for record in call if record.details.get("requested")), None)
    if requested and "/" not in requested:
        nodes = [Node("asked for the capability", requested, children=nodes)]
    if step := next((record for record in call if record.kind != "workflow" and "step" in record.details), None):
        nodes = [Node("took the workflow's step", str(step.details["step"]), children=nodes)]
    elif find := _search(call, records):
        nodes = [Node("searched, and was offered", ", ".join(story.offered_by(find)), children=nodes)]
    caller = f"{first.agent} for {first.user}" if first.user else str(first.agent)
    boxes: list[Box] = []
    _place(Node("the agent", caller, children=nodes), None, boxes)
    return boxes


def _search(call: Sequence[Record], records: Sequence[Record]) -> Record | None:
    first, operations = call[0], {record.operation for record in call}
    for record in reversed(records[: records.index(first)]):
        is_callers = (record.kind, record.agent, record.user) == ("find", first.agent, first.user)
        if is_callers and operations.intersection(story.offered_by(record)):
            return record
    return None


def _workflow(call: Sequence[Record]) -> list[Node]:
    if not (turns := [record for record in call if record.kind == "workflow"]):
        return []
    ending = Node("with the result", story.result_of(call), tone_of(turns[-1].outcome))
    return [Node("ran the workflow", f"{turns[-1].operation}, version {turns[-1].version}", "operation", [ending])]


def _operations(call: Sequence[Record]) -> Iterator[Node]:
    """Yield each operation that the call considered, with what became of it."""
    decisions = {name: one for record in call for name, one in record.details.get("decisions", {}).items()}
    passed = {one["operation"]: one for record in call for one in record.details.get("passed_over", ())}
    reached = [record.operation for record in call if record.operation]
    names = list(dict.fromkeys([*(name for name in (*passed, *decisions) if name not in reached), *reached]))
    if len(names) > _MOST_OPERATIONS:
        yield Node("also considered", f"{len(names) - _MOST_OPERATIONS} other operations")
    for name in names[-_MOST_OPERATIONS:]:
        own = [record for record in call if record.operation == name]
        below = []
        if decision := decisions.get(name):
            verdict, rules = decision["verdict"], ", ".join(decision["rules"])
            label = in_words(verdict) + (f", by the rule {rules}" if rules else "")
            below.append(Node("policy decided", label, tone_of(verdict)))
        below += _endings(own)
        if not own and name in passed:
            below.append(Node("was passed over", in_words(passed[name]["outcome"]), "bad"))
        was_sent = any(record.kind == "intent" for record in own)
        yield Node("called the operation" if was_sent else "considered the operation", name, "operation", below)
    yield from _endings([record for record in call if record.operation is None])


def _endings(records: Sequence[Record]) -> Iterator[Node]:
    """Yield the people's verdicts, the provider that was reached, and how its last request ended."""
    if intents := [record for record in records if record.kind == "intent"]:
        last = intents[-1]
        if last.details.get("approval"):
            yield Node("was approved by", story.approvers_of(last), "good")
        yield Node("belongs to the API", f"{last.api}, version {last.version}, at {last.details.get('server')}")
        end = next((one for one in records if (one.kind, one.attempt) == ("outcome", last.attempt)), None)
        relation = "ended as" if len(intents) == 1 else f"ended, after {len(intents)} requests, as"
        label = in_words(end.outcome) + (f", HTTP {end.status}" if end.status else "") if end else "not recorded"
        yield Node(relation, label, tone_of(end.outcome if end else "unknown"))
    for record in records:
        if record.kind in ("approval", "confirmation"):
            by = record.actor or record.user or "the agent's user"
            label = f"{in_words(record.outcome)}, by {by}"
            yield Node(f"its {record.kind} was", label, tone_of(record.outcome))
        elif record.kind in ("refusal", "reconcile"):
            relation = "was stopped" if record.kind == "refusal" else "was reconciled as"
            yield Node(relation, in_words(record.outcome), tone_of(record.outcome))
        elif record.kind == "repeat":
            yield Node("repeated its idempotency key", "got the first result again")


def _place(node: Node, parent: Box | None, boxes: list[Box]) -> None:
    x = parent.x + _INDENT if parent else 1
    y = boxes[-1].y + boxes[-1].height + _GAP if boxes else 1
    edge = f"M{parent.x + _INDENT // 2} {parent.y + parent.height} V{y + _LINE} H{x}" if parent else ""
    boxes.append(box := Box(node, _wrapped(node.label, int((WIDTH - x - 2 * _PADDING) / _LETTER)), x, y, edge))
    for child in node.children:
        _place(child, box, boxes)


def _wrapped(label: str, columns: int) -> list[str]:
    """Break a label into lines, at a space where there is one. A wide letter, as in Chinese, takes two columns."""
    lines, rest = list[str](), "".join(letter if letter.isprintable() else "\ufffd" for letter in label[:400])
    while rest and len(lines) < _MOST_LINES:
        fitting = rest[:columns]
        while sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in fitting) > columns:
            fitting = fitting[:-1]
        if fitting != rest and " " in fitting:
            fitting = fitting[: fitting.rindex(" ") + 1]
        lines.append(fitting.rstrip())
        rest = rest[len(fitting) :]
    return [*lines[:-1], f"{lines[-1][: columns - 1]}…"] if rest else lines

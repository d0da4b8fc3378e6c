"""Prints a diff: a summary, who is affected, and then each change once."""

from collections.abc import Iterator, Sequence

from router.cli.output import echo
from router.model.changes import Change, Impact, change_groups, inferred_groups, summary_of
from router.model.errors import first_few

_LABEL_WIDTH = 9


def echo_changes(changes: Sequence[Change], impact: Impact | None, *, indent: str = "") -> None:
    echo(f"{indent}{summary_of(changes)}")
    for label, text in _impact_lines(changes, impact) if impact else ():
        _echo_line(label, text, indent)
    groups = change_groups(changes)
    for group in groups:
        _echo_line(group.level, _located(_briefly(group.operations), group.message), indent)
    for name, inferred in inferred_groups(changes).items():
        echo(f"{indent}Inferred {name} ({len(inferred)}):")
        for change in inferred:
            text = f"{change.message}\n{change.evidence}" if change.evidence else change.message
            _echo_line(change.level, _located(change.operation, text), f"{indent}  ")
    if any(len(group.places) > 1 for group in groups):
        echo(f"{indent}A change that shows in several places is given once. `--json` lists every place.")


def _impact_lines(changes: Sequence[Change], impact: Impact) -> Iterator[tuple[str, str]]:
    """Name those who use an operation that breaks. Then say what breaks, and who calls the operations that change."""
    breaking = {change.operation for change in changes if change.level == "breaking"}
    hurt: set[str] = set()
    called: dict[tuple[str, ...], list[str]] = {}
    for operation, agents in sorted(impact.agents.items(), key=lambda entry: entry[0] not in breaking):
        called.setdefault(tuple(agents), []).append(operation)
        if not breaking.isdisjoint({operation, None}):
            hurt.update(agents)
    for kind, names in (("agent", sorted(hurt)), ("workflow", impact.workflows)):
        if names:
            yield "hurts", f"The {kind}{'s' if len(names) > 1 else ''} {', '.join(names)}."
    for broken in impact.broken:
        yield "breaks", broken
    for agents, operations in called.items():
        yield "touches", f"{_briefly(operations)}: {', '.join(agents)}"


def _briefly(operations: Sequence[str]) -> str:
    return first_few(operations, 2 if len(operations) == 2 else 1)


def _located(where: str | None, text: str) -> str:
    return f"{where}: {text}" if where else text


def _echo_line(label: str, text: str, indent: str) -> None:
    echo(f"{indent}{label:<{_LABEL_WIDTH}}{text}".replace("\n", f"\n{indent}{' ' * _LABEL_WIDTH}"))

"""An event as one line for a chat. It names no user, and gives nobody's reason."""

from collections.abc import Mapping
from typing import Any

from router.events.notices import Notice
from router.model.errors import first_few

_LONGEST_VALUE = 200
_ITEMS_SHOWN = 5
# Chats differ in what they escape, so whatever could make a mention, a link or a tag becomes a lookalike character.
_HARMLESS = str.maketrans(
    {
        "`": "'",
        "[": "(",
        "]": ")",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "&": "\N{FULLWIDTH AMPERSAND}",
        "\\": "\N{FULLWIDTH REVERSE SOLIDUS}",
    }
)


def quoted(value: object) -> str:
    """Return text that someone else chose as a code span, which it cannot leave."""
    text = "".join(char if char.isprintable() else " " for char in str(value)[: _LONGEST_VALUE + 1])
    text = text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
    return "`" + (text.translate(_HARMLESS).replace("://", "(:)//").strip() or "?") + "`"


def sentence(notice: Notice, environment: str) -> str:
    owner = f" Its owner is {quoted(notice.facts['owner'])}." if notice.facts.get("owner") else ""
    return f"Router ({environment}): {_about_catalog(notice) or _about_calls(notice)}{owner}"


def _about_catalog(notice: Notice) -> str | None:
    facts = notice.facts
    match notice.kind:
        case "change_held":
            change = "A breaking change" if facts["breaking"] else "A change with no known breakage"
            return f"{change} waits for review: {_items(facts)}. Run `router review show {facts['proposal']}`."
        case "change_decided":
            return f"The change {facts['proposal']} to {_items(facts)} {_decision(facts)}"
        case "sync":
            counts = ", ".join(f"{count} {status}" for status, count in facts["counts"].items()) or "no sources"
            return f"A sync ended with {counts}. The catalog is at revision {facts['revision']}."
        case "source_failed":
            return f"The source of {quoted(facts['api'] or facts['source'])} failed: {quoted(facts['message'])}."
        case "sunset":
            when = f"a sunset on {facts['date']}" if facts["date"] else "a sunset with no readable date"
            subject = quoted(facts.get("operation") or facts["api"])
            return f"{subject} has {when}, according to its {facts['announced_by']}."
    return None


def _about_calls(notice: Notice) -> str:
    facts = notice.facts
    operation, agent = quoted(facts.get("operation")), quoted(facts.get("agent"))
    match notice.kind:
        case "approval_required":
            approval = facts["approval"]
            return (
                f"{quoted(approval.agent)} needs approval to call {quoted(approval.operation)}: {quoted(approval.why)}."
                f" Run `router approvals show {approval.id}` before {approval.expires_at:%F %R} UTC."
            )
        case "approval_decided":
            return f"The call of {operation} under the approval {facts['approval_id']} {_decision(facts)}"
        case "limit_nearly_reached":
            return f"A call of {operation} by {agent} has reached {facts['percent']}% of {quoted(facts['limit'])}."
        case "circuit_opened":
            return f"The circuit of {quoted(facts['api'])} has opened, since it kept failing."
        case "write_unsettled":
            return (
                f"It is not known whether a write to {operation} by {agent} was applied."
                f" Ask the provider, then run `router audit reconcile {facts['call_id']}`."
            )
        case "verification_failed":
            return f"The audit log failed verification: {quoted(facts['message'])}."
    return f"There is an event of the kind {quoted(notice.kind)}."


def _decision(facts: Mapping[str, Any]) -> str:
    verb = "rejected" if facts["decision"] == "rejected" else "approved"
    more = f" It needs {facts['still_needed']} more." if facts["still_needed"] else ""
    return f"was {verb}" + (f" by {quoted(facts['actor'])}" if facts["actor"] else "") + f".{more}"


def _items(facts: Mapping[str, Any]) -> str:
    names = [
        quoted(item["name"]) + (f" (owned by {quoted(item['owner'])})" if item["owner"] else "")
        for item in facts["items"]
    ]
    return first_few(names, _ITEMS_SHOWN)

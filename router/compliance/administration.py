"""Sentences for the records that are not part of a call: changes, reveals, keys, sessions and the log's own upkeep."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from router.audit import Record
from router.model.errors import plural

_DOCUMENTS = {"policy_hash": "the policies", "ontology_hash": "the ontology", "limits_hash": "the limits"}
_VERDICTS = {"partly_approved": "approved", "withdrawn": "withdrew"}
_NAMED_AT_MOST = 10


def because(record: Record) -> str:
    """Return the reason that a person gave, ready to end a sentence, or nothing."""
    return f": {reason}" if (reason := record.details.get("reason")) else ""


def any_record(record: Record) -> Iterator[str]:
    """Describe a record of any kind, with a sentence for each of its details."""
    who = record.actor or record.agent or "The router"
    about = f" about {subject}" if (subject := record.operation or record.api) else ""
    ending = f": {in_words(record.outcome)}" if record.outcome else ""
    yield f"{who}{f', for {record.user},' if record.user else ''} left this {record.kind} record{about}{ending}"
    yield from details_of(record)


def details_of(record: Record, *except_for: str) -> Iterator[str]:
    for name, value in record.details.items():
        if name not in except_for and (text := _plain(value)):
            yield f"{in_words(name).capitalize()}: {text}"


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{in_words(name)} {text}" for name, inner in value.items() if (text := _plain(inner)))
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _NAMED_AT_MOST:,} more" if len(value) > _NAMED_AT_MOST else ""
        separator = "; " if any(isinstance(inner, Mapping) for inner in value) else ", "
        return separator.join(map(_plain, value[:_NAMED_AT_MOST])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def in_words(name: str | None) -> str:
    """Write a code such as `rate_limited` as words."""
    return (name or "").replace("_", " ")


def _actor(record: Record) -> str:
    return record.actor or "Someone unnamed"


def _changed(record: Record) -> str:
    versions = record.details.get("versions", {})
    parts = [f"{api} version {number}" if number else f"the retirement of {api}" for api, number in versions.items()]
    parts += [words for name, words in _DOCUMENTS.items() if name in record.details]
    return _plain(parts) or "a change of the catalog"


def _propose(record: Record) -> Iterator[str]:
    yield f"{_actor(record)} proposed {_changed(record)}"
    yield from details_of(record, "versions", "vocabulary_hash", *_DOCUMENTS)


def _publish(record: Record) -> Iterator[str]:
    yield f"{_actor(record)} published {_changed(record)} as revision {record.revision}"
    yield from details_of(record, "versions", "vocabulary_hash", *_DOCUMENTS)


def _review(record: Record) -> Iterator[str]:
    details, verdict = record.details, _VERDICTS.get(record.outcome or "", record.outcome)
    apis = f" to {_plain(details['apis'])}" if details.get("apis") else ""
    yield f"{_actor(record)} {verdict} the change {details.get('proposal')}{apis}{because(record)}"
    if details.get("proposed_by"):
        yield f"{details['proposed_by']} had proposed it"
    if details.get("emergency"):
        yield f"The rules about approving were set aside: {details['emergency']}"
    if details.get("rules"):
        yield f"The rules that let them approve: {_plain(details['rules'])}"
    if len(details.get("approvers", ())) > 1:
        yield f"It had the approval of {_plain(details['approvers'])}"
    if details.get("still_needed"):
        yield f"It needed {details['still_needed']} more"
    elif record.outcome == "approved":
        yield f"It was published in revision {record.revision}"


def _reveal(record: Record) -> Iterator[str]:
    details = record.details
    if "approval" in details:
        yield f"{_actor(record)} read the arguments of the call under approval {details['approval']}"
    elif "approvals" in details:
        yield f"{_actor(record)} read the amounts and payees of {plural(len(details['approvals']), 'call')} in review"
    else:
        records = plural(len(details.get("records", ())), "record")
        yield f"{_actor(record)} read the personal values of {records}{because(record)}"
    yield from details_of(record, "reason", "approval")


def _key(record: Record) -> Iterator[str]:
    details = record.details
    yield f"{_actor(record)} {record.outcome} the key {details.get('key')} of {details.get('name')}"
    yield f"Its access: {_plain(details.get('roles')) or 'none'}"
    if details.get("caller_roles"):
        yield f"The roles that policy reads: {_plain(details['caller_roles'])}"


def _session(record: Record) -> Iterator[str]:
    details = record.details
    means = "single sign-on" if details.get("method") == "oidc" else "a key"
    if record.outcome == "signed_out":
        yield f"{_actor(record)} signed out of the console"
    elif record.outcome == "signed_in":
        yield f"{_actor(record)} signed in to the console with {means}"
    else:
        yield f"{_actor(record)} tried to sign in to the console with {means}, and has no role for it"
    yield from details_of(record, "method")


def _suspension(record: Record) -> Iterator[str]:
    target = record.operation or record.api or f"the agent {record.agent}"
    action = "suspended" if record.outcome == "suspended" else "lifted the suspension of"
    yield f"{_actor(record)} {action} {target}{because(record)}"


def _removal(record: Record) -> Iterator[str]:
    if record.outcome == "denied":
        yield f"A legal hold kept {_actor(record)} from removing personal values"
    else:
        records = plural(record.details.get("records", 0), "record")
        yield f"{_actor(record)} removed the personal values of {records}"
    yield from details_of(record, "records")


def _damaged(record: Record) -> Iterator[str]:
    if record.outcome == "unreadable":
        yield "This record cannot be read: it was damaged after it was written"
    else:
        yield "This record failed verification: it is not what the router wrote, so do not rely on it"
        yield f"It now claims: {_plain(record.details['claims'])}"


def _with_details(action: str) -> Callable[[Record], Iterator[str]]:
    """Return a narrator that says who did this, and then lists the details."""

    def narrate(record: Record) -> Iterator[str]:
        yield f"{_actor(record)} {action.format(outcome=in_words(record.outcome))}"
        yield from details_of(record)

    return narrate


NARRATORS: dict[str, Callable[[Record], Iterator[str]]] = {
    "propose": _propose,
    "publish": _publish,
    "review": _review,
    "reveal": _reveal,
    "key": _key,
    "session": _session,
    "suspension": _suspension,
    "erasure": _removal,
    "expiry": _removal,
    "damaged": _damaged,
    "sync": _with_details("ran a sync, which ended as {outcome}"),
    "hold": _with_details("{outcome} a legal hold"),
    "rotation": _with_details("took a step in rotating the keys: {outcome}"),
    "archive": _with_details("moved records to an archive"),
    "annotate": _with_details("changed the catalog's notes"),
    "rehearsal": _with_details("tried an intent in the console, and nothing was sent"),
    "skip": _with_details("gave up on delivering events"),
}

"""`describe`: what a model needs in order to call one operation or capability."""

from collections.abc import Collection, Sequence
from itertools import accumulate

from router.arazzo.definition import Workflow
from router.catalog import Entry, issuers
from router.catalog.attributes import inputs_from
from router.exact import trimming
from router.formats import format_of
from router.model.results import Description
from router.model.vocabulary import Capability, CapabilityField, Vocabulary
from router.policy import CallerAccess

LONGEST = 6000
_FILLED = " (leave it out: the router fills in the user's own)"
_SHORTEST = 500
_ROOM_FOR_STEPS = 2000
_MOST_TOKENS = 1700
"""With the prompt and one find, this keeps what an agent reads before its first call under 4,000 tokens."""


def describe_entry(entry: Entry, path: str | None, successor: str | None) -> Description:
    """Describe an operation, shortening its schemas until the text fits the limits on characters and tokens."""
    operation, config = entry.operation, entry.config
    facts = [
        entry.workflow and "a workflow: one call runs all its steps",
        "changes data" if operation.effect == "write" else "reads only",
        "DEPRECATED" if operation.deprecated else None,
        successor and f"use {successor} instead",
        config.sunset and f"ends {config.sunset}",
        config.cost_per_request and f"costs {config.cost_per_request}",
        config.rate_limits and f"limited to {', '.join(map(str, config.rate_limits))}",
        config.data_delay and config.data_delay.seconds and f"data is {config.data_delay} old",
        operation.provides and f"provides {', '.join(operation.provides)}",
    ]
    head = f"{operation.id} ({'; '.join(str(fact) for fact in facts if fact)})"[:800]
    if entry.workflow and path in (None, "signature"):
        head += f"\n{_steps(entry.workflow, brief=path is not None)}"
    budget = LONGEST - len(head) - 1
    while True:
        text = f"{head}\n{format_of(entry.spec).describe(entry.spec, hidden=entry.bindings, path=path, budget=budget)}"
        if (size := trimming.estimate_tokens(text)) <= _MOST_TOKENS or budget <= _SHORTEST:
            return Description(id=operation.id, text=text, effect=operation.effect)
        budget = max(min(budget * 19 // 20, len(text) * _MOST_TOKENS // size), _SHORTEST)


def _steps(workflow: Workflow, *, brief: bool) -> str:
    """List a workflow's steps, or what its code may call, as far as there is room."""
    steps = [*workflow.depends_on, *workflow.steps]
    if workflow.code is not None:
        title, lines = "It runs reviewed Python, which may call:", list(workflow.uses)
    elif brief:
        title, lines = "steps:", [step.operation for step in steps]
    else:
        title, lines = "Steps:", [f"{at}. {step.id}: {step.operation}" for at, step in enumerate(steps, 1)]
    room = _ROOM_FOR_STEPS // 5 if brief else _ROOM_FOR_STEPS
    shown = [
        line for line, used in zip(lines, accumulate(len(line) + 3 for line in lines), strict=True) if used <= room
    ]
    shown += [f"and {len(lines) - len(shown)} more"] if len(shown) < len(lines) else []
    return f"{title} {', '.join(shown)}" if brief else "\n  ".join([title, *shown])


def describe_capability(
    capability: Capability,
    providers: Sequence[Entry],
    vocabulary: Vocabulary,
    path: str | None = None,
    access: CallerAccess | None = None,
) -> Description:
    """Describe a capability's arguments, the shape of its result, and its providers; in brief for `signature`.

    With `access`, it says which inputs that caller's attributes fill, and names the issuers that hold its customer.
    """
    filled = inputs_from(access.caller, capability, vocabulary) if access else {}
    holders = access.customers_issuers() if access else ()
    advice = _issuer_advice(capability, issuers.holding(providers, holders), vocabulary)
    lines = [
        f"{capability.name} (a capability: the router picks a provider, falls back, and returns one shape)",
        capability.comment,
        "Arguments:",
        *(_slot(slot, "optional") + (_FILLED if slot.name in filled else "") for slot in capability.inputs),
        f"Returns {'a list of records' if capability.many else 'one record'}:",
        *(_slot(slot, "may be null") for slot in capability.fields),
        advice,
        f"Providers: {', '.join(entry.operation.id for entry in providers)}",
    ]
    if path == "signature":
        lines = [*_signature(capability, providers, filled, vocabulary), advice]
    reads = bool(providers) and all(entry.operation.effect == "read" for entry in providers)
    text = "\n".join(filter(None, lines))[:LONGEST]
    return Description(id=capability.name, text=text, effect="read" if reads else "write")


def _signature(
    capability: Capability, providers: Sequence[Entry], filled: Collection[str], vocabulary: Vocabulary
) -> list[str]:
    """Leave out the fields that no provider maps, since code that counted on one would always get null."""
    mapped = {
        field
        for entry in providers
        for name, provision in entry.config.provides.items()
        # A manifest may use a former name of the capability.
        if vocabulary.capability(name) == capability
        for field in provision.result
    }
    fields = [slot for slot in capability.fields if slot.name in mapped or not providers]
    inputs = [slot for slot in capability.inputs if slot.name not in filled]
    arguments = ", ".join(f"{slot.name}{'' if slot.required else '?'}: {slot.datatype}" for slot in inputs)
    record = "{" + ", ".join(f"{slot.name}{'' if slot.required else '?'}" for slot in fields) + "}"
    reply = f"[{record}]" if capability.many else record
    head = f"{capability.name} (a capability) {capability.comment or ''}".strip()
    own = f" (the router fills in the user's own {', '.join(filled)})" if filled else ""
    return [head, f"arguments: {arguments or 'none'}{own}", f"reply: {reply}"]


def _issuer_advice(capability: Capability, providers: Sequence[Entry], vocabulary: Vocabulary) -> str | None:
    if not issuers.keeps_issuers_apart(capability, providers, vocabulary):
        return None
    names = f"Issuers: {', '.join(issuers.issuers_of(providers))}."
    if issuers.gathers(capability, {}, providers, vocabulary):
        return f"{names} It gathers from all, and each record has its `issuer`. Give call_api `issuer` for one alone."
    return f"{names} It never sends an id or a change to another. If there are several, give call_api the `issuer`."


def _slot(slot: CapabilityField, when_not_required: str) -> str:
    notes = [slot.datatype, slot.input_type, None if slot.required else when_not_required]
    return f"  {slot.name}: {', '.join(filter(None, notes))}"

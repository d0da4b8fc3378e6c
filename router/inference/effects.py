"""Recognises POSTs that only read.

A read is retried, may fall back, and passes policies that stop writes. So every sign must agree, and any doubt leaves
the operation a write: its name and its prose must both say that it reads, and neither may speak of a change.
"""

import re
from collections.abc import Iterator

from router.inference.api import Api, Inferred
from router.meaning.words import words_of
from router.openapi import OperationSpec


def _words(text: str) -> frozenset[str]:
    return frozenset(word for name in text.split() for word in words_of(name))


_READING = _words("get list search query find lookup retrieve fetch describe obtain calculate estimate preview reveal")
_CHECKING = _words("validate check")
"""These read only if checking leaves the thing as it is. An account number stays, but a one-time code is used up."""
_READING_IN_PROSE = _READING | _CHECKING | _words("return look show read view count")
_ACQUIRING = _words("get obtain check")
"""With a sum of money these may name a write, as in "get a loan" and "check deposit"."""
_MONEY = _words("amount amt principal")
_BANK_PRODUCTS = _words("loan advance overdraft mortgage deposit cheque checkbook chequebook card")
_CHANGING = _words(
    """
    accept acknowledge activate add allocate append apply approve archive assign associate attach authenticate
    authorise authorize begin block book buy cancel capture change charge claim clear clone close commit complete
    confirm connect consume convert copy create deactivate decline delete deploy dequeue destroy disable download edit
    enable enqueue enrol enroll execute export finalize finish generate grant import increment initialize initiate
    insert install invalidate invite invoke issue join launch lease link lock login logout mark merge migrate modify
    move new notify patch pay perform persist place poll pop provision publish purchase purge push put receive redeem
    refresh register reject release remove rename renew replace resend reserve reset restart restore resume retry
    revoke rotate run save sell send set sign start stop store submit subscribe suspend sync terminate trigger undo
    unlock unsubscribe update upload upsert verify void withdraw write
    """
)
_ISSUED = _words(
    """
    token credential password passcode otp session secret challenge nonce ticket captcha signed presigned signin auth
    oauth authorization authentication mfa job task async callback webhook quote random upload consent link key
    """
)
"""Things that are commonly made, or used up, by asking for them."""
_UNCHANGED_BY_A_CHECK = _words(
    "account iban bic address vat syntax format availability eligibility status schema postcode"
)
_SPEAKS_OF_CHANGE = re.compile(
    r"\b(?:(?:creat|updat|delet|remov|sav|stor|generat|initiat|reserv|charg|consum|invalidat|revok|execut|chang)es"
    r"|(?:add|send|start|trigger|submit|mark|lock|set|reset|register|insert|record|cancel|issue|schedule|enqueue)s"
    r"(?= (?:an?|the|it|them|all)\b)|modifies|acknowledges|dequeues"
    r"|(?:and|or|will|also|then) (?:create|update|delete|remove|save|store|generate|initiate|reserve|charge|send"
    r"|start|trigger|submit|mark|lock|register|add|cancel|modify|set|issue)"
    r"|(?:is|are|be|gets?) (?:then |also |automatically )?(?:created|deleted|removed|saved|charged|billed|marked|locked"
    r"|reserved|consumed|invalidated)"
    r"|for a fee|only once|single[- ]use|side[- ]effect)\b",
    re.IGNORECASE,
)
_HINTS_AT_CHANGE = re.compile(
    r"\b(?:(?:creat|updat|delet|remov|sav|stor|generat|initiat|reserv|charg|consum|invalidat|revok|execut|chang)ing"
    r"|to (?:create|update|delete|remove|save|store|generate|initiate|reserve|charge|send|start|trigger|submit|mark"
    r"|lock|register|add|cancel|modify|set|issue)"
    r"|(?:is|are|be|gets?) (?:then |also |automatically )?(?:updated|stored|generated|sent|added|recorded)"
    r"|asynchronous(?:ly)?|one[- ]time)\b",
    re.IGNORECASE,
)
"""Long descriptions use these of other operations too, so they count only where the path does not name the action."""
_PLAIN_ACTIONS = (("get",), ("list",), ("search",))
_FILLER = re.compile(
    r"^\W*(?:(?:use )?(?:this|the) (?:\S+ )?(?:api|endpoint|operation|method|call|service|request) "
    r"(?:to |will |is used to |allows you to |lets you )?)?",
    re.IGNORECASE,
)
_CREATES_A_REQUEST = re.compile(r"\bcreates an? [\w ]{0,40}request\b", re.IGNORECASE)
_QUERY_LANGUAGE = re.compile(r"ql\b|\b(flux|cypher|gremlin|mutations?)\b", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]{0,200}>")
_LONGEST_PROSE = 1500


def infer_effects(api: Api) -> Iterator[Inferred]:
    """Yield `effect: read` for each POST that evidently changes nothing."""
    for address, operation in api.operations.items():
        is_open = operation.method == "POST" and api.is_open(address, "effect")
        if is_open and (evidence := _why_it_reads(api, operation)):
            yield Inferred(address, "effect", "read", evidence)


def _why_it_reads(api: Api, operation: OperationSpec) -> str | None:
    if not _answers_as_a_read(operation):
        return None
    return _named_as_a_read(api, operation) or _gives_a_verdict(api, operation) or _draws_a_code(operation)


def _gives_a_verdict(api: Api, operation: OperationSpec) -> str | None:
    """Recognise a check of availability, whose whole reply is a yes or a no."""
    name = words_of(operation.operation_id or "")
    if name[:1] != ("check",) or not {"availability", "available"} & set(name) or (_CHANGING | _ISSUED) & set(name):
        return None
    answers = api.reply(operation).children.values()
    if not answers or any(field.types != ["boolean"] for field in answers):
        return None
    # To create a request is only to ask, since the reply names nothing that could have been made.
    prose = _CREATES_A_REQUEST.sub("", f"{_plain(operation.summary)}. {_plain(operation.description)}")
    if _SPEAKS_OF_CHANGE.search(prose) or _HINTS_AT_CHANGE.search(prose):
        return None
    if not re.search(r"\bchecks? (whether|if)\b", prose, re.IGNORECASE):
        return None
    return "Its name and its text say that it checks whether something is available, and it answers only yes or no."


def _draws_a_code(operation: OperationSpec) -> str | None:
    """Recognise the drawing of a QR code or a barcode for something that exists, when only the image comes back."""
    assert operation.reply
    if not re.search(r"\}/(generate|render)[-_]?(qr[-_]?|bar)code$", operation.path, re.IGNORECASE):
        return None
    says_image = re.search(r"\b(image|png|svg)\b", operation.description, re.IGNORECASE)
    if not says_image or operation.reply_fields() or _ISSUED.intersection(words_of(operation.path)):
        return None
    if re.search(r"\b(user|device|login|expires?|invalidates?|secret)\b", f"{operation.path} {operation.description}"):
        return None
    return "It draws a code for a resource that exists already, and answers with the image alone."


def _named_as_a_read(api: Api, operation: OperationSpec) -> str | None:
    summary = _plain(operation.summary)
    description = _plain(operation.description)
    action = _action(operation.path)
    identifier = words_of((operation.operation_id or "").rpartition(".")[2])
    verb = _verb_in_name(action, identifier)
    opening = words_of((summary or description)[:40])[:1]
    if verb is None or not _READING_IN_PROSE.intersection(opening):
        return None

    title = words_of((summary or description).partition(". ")[0][:200])
    names = {*action, *identifier}
    if names & _CHANGING or _ISSUED & {*names, *title, *words_of(operation.path)}:
        return None
    if _CHANGING.intersection(words_of(description[:40])[:1]) or _SPEAKS_OF_CHANGE.search(f"{summary}. {description}"):
        return None
    if action not in _PLAIN_ACTIONS and _HINTS_AT_CHANGE.search(f"{summary}. {description}"):
        return None
    if verb in _CHECKING and (not names & _UNCHANGED_BY_A_CHECK or {"code", "credit"} & {*names, *title}):
        return None
    if verb in _ACQUIRING and verb not in action and _BANK_PRODUCTS.intersection(action[-1:]):
        return None
    if verb in _ACQUIRING and _takes_money(api, operation):
        return None
    if verb == "query" and _takes_a_query_language(api, operation):
        return None
    beginning = " ".join((summary or description).split()[:10]).rstrip(".")
    return f'Its name says "{verb}", its text begins "{beginning}", and nothing in either speaks of a change.'


def _takes_money(api: Api, operation: OperationSpec) -> bool:
    """Say whether a parameter, or a field in the body's first two levels, is named as an amount."""
    outer = list(api.body(operation).children.values())
    fields = [*outer, *(inner for field in outer for inner in field.children.values())]
    names = [*(field.words for field in fields), *(words_of(parameter.name) for parameter in operation.parameters)]
    return any(_MONEY.intersection(name) for name in names)


def _takes_a_query_language(api: Api, operation: OperationSpec) -> bool:
    """Say whether the caller may send a statement as text, which in most query languages can write."""
    if _QUERY_LANGUAGE.search(f"{operation.path} {operation.summary} {operation.description[:_LONGEST_PROSE]}"):
        return True
    body = api.body(operation)
    texts = [field.name.lower() for field in body.children.values() if "string" in field.types]
    return "string" in body.types or not {"query", "sql", "statement", "q"}.isdisjoint(texts)


def _plain(prose: str) -> str:
    return _FILLER.sub("", _TAG.sub(" ", prose[:_LONGEST_PROSE]).strip())


def _action(path: str) -> tuple[str, ...]:
    """Return the words of a path's last fixed part, which in a call-style API names the action."""
    parts = [part for part in re.split(r"[/:#=]", re.sub(r"\{[^}]*\}", "", path)) if part.strip(".")]
    return words_of(parts[-1].removesuffix(".json").rpartition(".")[2]) if parts else ()


def _verb_in_name(action: tuple[str, ...], identifier: tuple[str, ...]) -> str | None:
    """Return the reading verb that begins the path's action or the operationId, or that ends the action."""
    # As a last word, `list` and the like are nouns: a POST to `/price-list` makes one.
    last = action[-1:] if action[-1:] in (("search",), ("get",), ("lookup",)) else ()
    return next((word for word in (*action[:1], *identifier[:1], *last) if word in _READING | _CHECKING), None)


def _answers_as_a_read(operation: OperationSpec) -> bool:
    """Say whether it gives data at once, and takes no key against being applied twice."""
    if operation.reply is None or operation.responses.keys() & {"201", "202"} or operation.reply.status == "204":
        return False
    return not any(parameter.required and "idempoten" in parameter.name.lower() for parameter in operation.parameters)

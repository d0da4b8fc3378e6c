"""Where tokens become values on the way into the gateway, and values become tokens on the way out."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby
from typing import Any

from router.catalog import Entry
from router.config import templates
from router.exact.typed import File
from router.gateway import files
from router.gateway.call import Call, Route
from router.gateway.failures import excerpt
from router.model.caller import Caller
from router.model.errors import AuditUnavailable, RouterError, StoreUnavailable
from router.model.handles import as_text, name_in
from router.model.personal import PERSONAL_CLASSES, TOKEN, Treatment
from router.model.results import Attempt, CallResult, Preview
from router.model.runs import RunScope
from router.openapi.negotiation import asks_for_another_form
from router.privacy.marks import NO_MARKS, Marks, marked_values, marks_of, marks_of_capability
from router.privacy.masking import BOUND, Masker
from router.privacy.tokens import Tokens, TokenStore, class_of, tokens_in

_QUOTE_SLOT = "\x1f"
"""Stands in a message for the quoted reply, while the two are masked apart."""
_SHORTEST_MASKED = 3
"""A shorter value would also match unrelated text by chance."""
_REPLIES = ("body", "partial", "location", "redirect_headers", "redirect_body")
"""The details of an error that hold what a provider sent."""
_OTHER_FORM_NOTE = "The reply is left out: in this media type its personal values cannot be masked. Leave out `Accept`."
_LINK_NOTE = "The reply is a link to content that policy withholds in part, so it is left out."
_BINARY_NOTE = "The reply is left out: it is not text, so the personal values in it cannot be masked."


@dataclass(frozen=True)
class Privacy:
    """Masks for a call that a model directs, and for any call drops the classes that policy withholds."""

    store: TokenStore
    _seals: files.Seals

    def resolve(self, call: Call) -> Call:
        """Return the call with values for the tokens in its arguments. Raises InvalidArguments for a bad token."""
        from_a_model = call.run.model_run is not None
        if call.workflow_run:
            return self._remember_sent_values(call)
        # A host's own call is spared the walk through its arguments.
        written = "" if from_a_model or call.approved_request else repr(call.arguments)
        may_hold_tokens = not call.approved_request and (from_a_model or TOKEN.search(written))
        if may_hold_tokens and tokens_in(call.arguments, from_a_model=from_a_model):
            arguments, values = self._tokens(call).resolve(call.arguments, from_a_model=from_a_model)
            resolved = [(class_of(token), value) for token, value in values.items()]
            call = replace(call, arguments=arguments, resolved=resolved)
        if from_a_model or files.SEALED in written:
            call = self._seals.opened(call)
        if call.options.intent and TOKEN.search(call.options.intent):
            intent = self._tokens(call).unmask(call.options.intent)
            call = replace(call, options=call.options.model_copy(update={"intent": str(intent)}))
        return self._remember_sent_values(call)

    def _remember_sent_values(self, call: Call) -> Call:
        if call.resolved and call.run.model_run:
            # This is kept before anything is sent, since any later reply to the caller may repeat these values.
            tokens = self._tokens(call)
            sent = {tokens.make(name, [value])[0]: value for name, value in call.resolved}
            tokens.keep(sent, call.id, were_sent=True)
        return call

    def note_unmapped(self, call: Call, route: Route, reply: Any) -> None:
        """Note what a provider's marked fields held, since a capability's result has those values at other paths."""
        if not route.mapping or not (marks := marks_of(route.entry)):
            return
        if call.run.model_run or call.key or call.step or call.access.withheld_classes(route.entry):
            call.history.note_marked(marked_values(reply, marks))

    def result(self, call: Call, result: CallResult) -> CallResult:
        """Return a result as its caller may see it."""
        try:
            return self._result(call, result)
        except (AuditUnavailable, StoreUnavailable) as error:
            # An error would say that the call was not made.
            note = f"The call succeeded. Its reply is left out, since it could not be masked. {error.message}"
            return replace(result, data=None, headers={}, attempts=(), notes=(note,), complete=False)

    def mask_error(self, call: Call, error: RouterError) -> None:
        """Change an error into what its caller may see."""
        try:
            self._mask_error(call, error)
        except (AuditUnavailable, StoreUnavailable):
            if call.resolved or call.history.requests:
                error.message = f"The call ended with {error.code}. The rest could not be masked, and is left out."
                error.details |= {name: None for name in (*_REPLIES, "step_outputs") if name in error.details}
                error.details["attempts"] = tuple(replace(item, reason="") for item in call.history.attempts)
        error.args = (error.message,)

    def preview(self, call: Call, preview: Preview) -> Preview:
        """Return a request that was not sent as its caller may see it."""
        entries = _entries(call, [preview.operation])
        if call.run.model_run and call.classes_in_files:
            preview = replace(preview, body=None)
        if not call.run.model_run or not (masker := self._masker(call, entries, is_request=True)):
            return preview
        url, headers, body = self._mask(call, masker, _unmarked(preview.url, dict(preview.headers), preview.body))
        return replace(preview, url=url, headers=headers, body=None if _is_binary(body) else body)

    def mask_approver_text(
        self, caller: Caller, run: RunScope, text: str, call_id: str, resolved: Sequence[tuple[str, Any]]
    ) -> str:
        """Mask text that may quote an approver, who saw the real request.

        `resolved` is what the request's tokens stood for, since an approval outlives them.
        """
        tokens = self.store.of(caller, run)
        sent, seen = tokens.recall()
        masker = Masker(self.treatments(), tokens.make, recognises_shapes=bool(sent or seen or resolved))
        _look_for_recalled(masker, sent, seen)
        for name, value in resolved:
            if len(str(value)) >= _SHORTEST_MASKED:
                masker.look_for_sent(name, value)
        (masked,) = masker.mask(_unmarked(text))
        if masker.issued:
            tokens.keep(masker.issued, call_id)
        return str(masked)

    def treatments(self) -> dict[str, Treatment]:
        return {name: self.store.settings.classes.get(name, "token") for name in PERSONAL_CLASSES}

    def _result(self, call: Call, result: CallResult) -> CallResult:
        entries = _entries(call, [result.operation])
        file = files.file_of(call, result) if call.run.model_run and not call.step else None
        if not (masker := self._masker(call, entries)):
            return replace(result, file=file) if file and isinstance(result.data, str) else result
        marks = _marks(entries)
        data, notes = result.data, list(result.notes)
        if call.history.used:
            data = _maskable_outputs(call, data)
        if marks and _is_binary(data):
            data, notes = None, [*notes, _BINARY_NOTE]
        elif marks and any(_is_in_unmarked_form(call, entry, result) for entry in entries):
            data, notes = None, [*notes, _OTHER_FORM_NOTE]
        if marks and result.effect == "read" and 300 < result.status < 400 and _withholds(call, entries):
            # The file behind the link would hold what policy keeps from this caller.
            data, notes, result = None, [_LINK_NOTE], replace(result, headers={})
        if marks and (capability := call.revision.vocabulary.capability(call.name)):
            marks = marks_of_capability(capability)
        for name, value in call.history.marked:
            masker.look_for_mapped(name, value)
        reasons = [attempt.reason for attempt in result.attempts]
        parts = [(data, marks or NO_MARKS), *_unmarked(dict(result.headers), notes, reasons)]
        data, headers, notes, reasons = self._mask(call, masker, parts)
        file = file and self._sealed(call, entries, file, name_in(headers))
        attempts = _with_reasons(result.attempts, reasons)
        return replace(result, data=data, headers=headers, notes=tuple(notes), attempts=attempts, file=file)

    def _sealed(self, call: Call, entries: Sequence[Entry], file: File, masked_name: str | None) -> File | None:
        """Return a file that the caller can only send on, or None if policy keeps part of it from the caller."""
        marking = {entry.operation.id: (entry, marks) for entry in entries if (marks := marks_of(entry))}.values()
        if any(call.access.withheld_classes(entry) for entry, _ in marking):
            return None
        classes = {rule.mark for _, marks in marking for rule in marks.rules if rule.mark}
        return File(self._seals.seal(call, file, classes), file.media_type, masked_name)

    def _mask_error(self, call: Call, error: RouterError) -> None:
        attempts, details = call.history.attempts, error.details
        entries = _entries(call, [attempt.operation for attempt in attempts])
        if not (masker := self._masker(call, entries, is_request=True)):
            return
        for name, value in call.history.marked if call.history.used else ():
            masker.look_for_mapped(name, value)
        marks = _marks([*entries, *call.history.used])
        if "location" in details and _withholds(call, entries):
            details["location"] = None
        replies = {name: deepcopy(details[name]) for name in _REPLIES if details.get(name)}
        replies = {name: None if marks and _is_binary(reply) else reply for name, reply in replies.items()}
        # The message quotes the start of the body, which may end in the middle of a value.
        said = f"It said: {excerpt(details['body'])}" if "body" in replies else _QUOTE_SLOT
        texts = error.message.replace(said, _QUOTE_SLOT), error.hint, [attempt.reason for attempt in attempts]
        parts = [*_unmarked(*texts), *((reply, marks or NO_MARKS) for reply in replies.values())]
        if "step_outputs" in details:
            replies["step_outputs"] = _maskable_outputs(call, details["step_outputs"])
            parts += _unmarked(replies["step_outputs"])
        message, error.hint, reasons, *masked = self._mask(call, masker, parts)
        details |= dict(zip(replies, masked, strict=True))
        details["attempts"] = _with_reasons(attempts, reasons)
        error.message = message.replace(
            _QUOTE_SLOT, f"It said: {excerpt(details['body'])}" if "body" in replies else ""
        )

    def _masker(self, call: Call, entries: Sequence[Entry], *, is_request: bool = False) -> Masker | None:
        """Return None if nothing needs masking. `is_request` is for text that may quote the request."""
        marking = [entry for entry in entries if marks_of(entry)]
        withheld = {name for entry in marking for name in call.access.withheld_classes(entry)}
        treatments: dict[str, Treatment] = dict.fromkeys(withheld, "drop")
        if not call.run.model_run or call.step:
            return Masker(treatments, self._tokens(call).make, recognises_shapes=True) if withheld else None
        if used := call.history.used:
            entries, marking = [*entries, *used], [*marking, *filter(marks_of, used)]
        tokens = self._tokens(call)
        sent, seen = tokens.recall()
        bound = _bound_attributes(call, entries) if is_request else []
        bound += [value for value in call.filled if is_request and len(str(value)) >= _SHORTEST_MASKED]
        if not (marking or sent or seen or bound or call.resolved or (used and call.history.marked)):
            return None
        masker = Masker(self.treatments() | treatments, tokens.make, recognises_shapes=bool(marking))
        for value in bound:
            masker.look_for_sent(BOUND, value)
        _look_for_recalled(masker, sent, seen)
        for name, value in (*call.resolved, *call.history.quoted):
            masker.look_for_sent(name, value, may_be_cut=True)
        return masker

    def _mask(self, call: Call, masker: Masker, parts: Sequence[tuple[Any, Marks]]) -> list[Any]:
        masked = masker.mask(parts)
        if masker.issued:
            self._tokens(call).keep(masker.issued, call.id)
        return masked

    def _tokens(self, call: Call) -> Tokens:
        return self.store.of(call.caller, call.run)


def personal_values(entry: Entry, data: Any) -> list[tuple[str, Any]]:
    """Return the class and the value of what an operation's marks cover in its reply, which may be XML or CSV."""
    if not (marks := marks_of(entry)):
        return []
    text = as_text(data) if isinstance(data, bytes) else data
    if not isinstance(text, str):
        return marked_values(data, marks)
    found: list[tuple[str, Any]] = []

    def note(name: str, values: Iterable[Any]) -> list[str]:
        found.extend(new := [(name, value) for value in values])
        return [name] * len(new)

    Masker(dict.fromkeys(PERSONAL_CLASSES, "token"), note, recognises_shapes=False).mask([(text, marks)])
    return found


def _maskable_outputs(call: Call, outputs: Any) -> Any:
    """Copy a workflow's outputs, which have no marks of their own, into a form in which a marked value is found."""
    return _maskable(outputs, {value for _, value in call.history.marked}, bool(_marks(call.history.used)))


def _maskable(data: Any, marked: set[Any], drops_binary: bool) -> Any:
    if isinstance(data, Mapping):
        return {name: _maskable(value, marked, drops_binary) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [_maskable(value, marked, drops_binary) for value in data]
    if isinstance(data, bytes) and drops_binary:
        return as_text(data)
    return str(data) if isinstance(data, Decimal) and data in marked else data


def _is_in_unmarked_form(call: Call, entry: Entry, result: CallResult) -> bool:
    """Marks name the fields of the usual reply, so a caller that picks another form could read past them."""
    return result.data is not None and "/" in call.name and asks_for_another_form(entry.spec, call.arguments)


def _withholds(call: Call, entries: Sequence[Entry]) -> bool:
    return any(call.access.withheld_classes(entry) for entry in entries)


def _look_for_recalled(masker: Masker, sent: Mapping[str, Any], seen: Mapping[str, Any]) -> None:
    for name, group in groupby(seen, class_of):
        masker.look_for(name, [seen[token] for token in group])
    for token, value in sent.items():
        if len(str(value)) >= _SHORTEST_MASKED:
            masker.look_for_sent(class_of(token), value)


def _entries(call: Call, operations: Sequence[str]) -> list[Entry]:
    """Return the operations that a call went to, at the version that it named."""
    pinned = call.approved_request.operation if call.approved_request else call.name
    names = [pinned] if isinstance(pinned, str) and "@" in pinned and operations else dict.fromkeys(operations)
    return [entry for name in names if (entry := call.revision.entry(name))]


def _marks(entries: Sequence[Entry]) -> Marks | None:
    """Return the marks for a reply that may be from any of these operations. None if none of their APIs has any."""
    found = [marks for entry in entries if (marks := marks_of(entry))]
    if len(found) > 1:
        return Marks(rule for marks in found for rule in marks.rules if rule.mark)
    return found[0] if found else None


def _bound_attributes(call: Call, entries: Sequence[Entry]) -> list[Any]:
    values = templates.caller_values(call.caller)
    names = {name for entry in entries for name in templates.placeholders(entry.bindings)} - {"caller.agent"}
    bound = [item for name in names for item in _items(values.get(name))]
    return [value for value in bound if type(value) in (str, int) and len(str(value)) >= _SHORTEST_MASKED]


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple | set | frozenset) else [value]


def _unmarked(*parts: Any) -> list[tuple[Any, Marks]]:
    return [(part, NO_MARKS) for part in parts]


def _with_reasons(attempts: Sequence[Attempt], reasons: Sequence[str]) -> tuple[Attempt, ...]:
    return tuple(replace(attempt, reason=reason) for attempt, reason in zip(attempts, reasons, strict=True))


def _is_binary(data: Any) -> bool:
    return isinstance(data, bytes) and as_text(data) is None

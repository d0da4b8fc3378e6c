"""One list from several issuers, such as the accounts at every bank. Each issuer gets a whole call of its own."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from router.audit import new_id
from router.catalog import issuers
from router.credentials.secrets import SecretMissing
from router.exact import exactjson
from router.gateway.call import Call, History
from router.gateway.continuing import not_a_continuation
from router.model.errors import ApprovalRequired, Denied, RouterError, UpstreamFailed
from router.model.results import CallResult

_MAX_PARALLEL = 16


def gather(call: Call, names: Sequence[str], make: Callable[[Call], CallResult]) -> CallResult:
    """Call these issuers at once, so that one which hangs takes no time from the others, and join their lists.

    Raises only if none of them answers.
    """
    calls = parts(call, names)
    names = [str(part.options.issuer) for part in calls]
    with ThreadPoolExecutor(_MAX_PARALLEL, thread_name_prefix="router-gather") as pool:
        futures = [pool.submit(copy_context().run, _result_or_error, make, part) for part in calls]
    outcomes = {name: future.result() for name, future in zip(names, futures, strict=True)}
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, CallResult)}
    errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, RouterError)}
    failures = {name: error for name, error in errors.items() if not _caller_lacks_access(error)}
    attempts = tuple(attempt for outcome in outcomes.values() for attempt in outcome.attempts)
    if not results:
        error = _for_all_issuers(call, failures or errors)
        error.details["attempts"] = attempts
        raise error
    notes = [f"{name}: {note}" for name, result in results.items() for note in result.notes]
    notes += [_missing_note(name, error) for name, error in failures.items()]
    if closed := [name for name in errors if name not in failures]:
        notes.append(f"The caller has no credential or no permission for {', '.join(closed)}.")
    return replace(
        next(iter(results.values())),
        data=[record for result in results.values() for record in result.data],
        attempts=attempts,
        headers={},
        complete=not failures and all(result.complete for result in results.values()),
        next=".".join(_label(name) + result.next for name, result in results.items() if result.next) or None,
        notes=tuple(notes),
        repeated=all(result.repeated for result in results.values()),
    )


def parts(call: Call, names: Sequence[str]) -> list[Call]:
    """Return the call once for each of these issuers, or for those with unread pages if it continues a list."""
    if call.options.continue_from is not None and not (names := [name for name in names if _token_of(call, name)]):
        raise not_a_continuation()
    ids = {name: new_id() for name in names}
    return [_part(call, name, ids) for name in names]


def with_issuer(call: Call, issuer: str, data: Any) -> Any:
    """Have each record name its issuer, if the call is for a list that can be gathered."""
    vocabulary = call.revision.vocabulary
    capability = vocabulary.capability(call.name)
    if capability and issuers.gathers(capability, call.arguments, call.access.providers(capability.name), vocabulary):
        return [{**record, issuers.ISSUER: issuer} for record in data]
    return data


def _part(call: Call, issuer: str, ids: Mapping[str, str]) -> Call:
    key = call.options.idempotency_key
    own = {"issuer": issuer, "select": None, "idempotency_key": key and exactjson.content_hash([key, issuer])}
    own["continue_from"] = _token_of(call, issuer)
    options = call.options.model_copy(update=own)
    return replace(call, id=ids[issuer], options=options, parts=ids, shared_context=call.context, history=History())


def _label(issuer: str) -> str:
    """Return what marks an issuer's token within the `next` of a gathered list."""
    return exactjson.content_hash(issuer)[:12]


def _token_of(call: Call, issuer: str) -> str | None:
    label, tokens = _label(issuer), (call.options.continue_from or "").split(".")
    return next((token.removeprefix(label) for token in tokens if token.startswith(label)), None)


def _result_or_error(make: Callable[[Call], CallResult], part: Call) -> CallResult | RouterError:
    try:
        return make(part)
    except RouterError as error:
        return error


def _caller_lacks_access(error: RouterError) -> bool:
    """Say whether the caller has no credential or permission for an issuer, so the list is complete without it."""
    return isinstance(error, SecretMissing) or (isinstance(error, Denied) and "rules" in error.details)


def _missing_note(issuer: str, error: RouterError) -> str:
    next_step = f" {error.hint}" if isinstance(error, ApprovalRequired) else ""
    return f"The records of {issuer} are missing. {error.message}{next_step}"


def _for_all_issuers(call: Call, errors: Mapping[str, RouterError]) -> RouterError:
    """Return the error for a list that no issuer gave. It keeps the issuers' code if they agree."""
    first = next(iter(errors.values()))
    message = " ".join([f"No issuer served {call.name}.", *(f"{name}: {error}" for name, error in errors.items())])
    if all(error.code == first.code for error in errors.values()):
        return type(first)(message, hint=first.hint, **first.details)
    return UpstreamFailed(message, kind="unavailable", status=None, body=None, audit_id=first.audit_id)

"""Every failure the router reports: one root, a stable code, and a next step."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar


class RouterError(Exception):
    """A failure with a stable `code`, and a `hint` that names the next step.

    Further facts are in `details`, and can be read as attributes: `error.audit_id`.
    """

    code: ClassVar[str] = "router_error"
    default_hint: ClassVar[str] = ""

    def __init__(self, message: str, *, hint: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint or self.default_hint
        self.details = details

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def to_dict(self) -> dict[str, Any]:
        """Return the error in the one shape that Python callers, agents and the terminal get."""
        return {"code": self.code, "message": self.message, "hint": self.hint, **self.details}


class InvalidSpec(RouterError):
    """A document cannot be read as an OpenAPI description."""

    code = "invalid_spec"
    default_hint = "Give a Swagger 2.0 or OpenAPI 3 document, in JSON or YAML."


class InvalidManifest(InvalidSpec):
    """A manifest is malformed, or does not fit its spec. It shares the spec's code: both are the source."""

    default_hint = "Correct the manifest and onboard it again; docs/reference/manifest.md lists every key."


class InvalidOntology(RouterError):
    """A Turtle file of the ontology cannot be read."""

    code = "invalid_ontology"
    default_hint = "Correct the Turtle file; docs/reference/ontology.md describes the terms."


class InvalidPolicy(RouterError):
    """A Cedar rule cannot be read, or does not fit the schema."""

    code = "invalid_policy"
    default_hint = "Correct the rule; docs/concepts/policy.md lists what a rule can read."


class InvalidSettings(RouterError):
    """The deployment is not set up for what was asked."""

    code = "invalid_settings"
    default_hint = "Correct router.toml or the ROUTER_ variable; docs/reference/settings.md lists them."


class InvalidArguments(RouterError):
    """The caller's values were refused. Nothing was sent."""

    code = "invalid_arguments"
    default_hint = "Describe the operation to see what it takes, then call it again."


class InvalidQuery(RouterError):
    """A SPARQL query is malformed, or asks for something that is not allowed."""

    code = "invalid_query"
    default_hint = "Write a SELECT, ASK, CONSTRUCT or DESCRIBE query; ontology/queries has examples."


class QueryLimit(RouterError):
    """A query was stopped. `limit` says by what: `time`, `memory`, `size` or `workers`."""

    code = "query_limit"
    default_hint = "Narrow the query: join its patterns on shared variables, and add a LIMIT."


class UnknownOperation(RouterError):
    """No operation or capability has that name, for this caller."""

    code = "unknown_operation"
    default_hint = "Use find to get the id of an operation or the name of a capability."


class NotFound(RouterError):
    """No API, version or record has that name."""

    code = "not_found"
    default_hint = "List what there is, and use a name from the list."


class Conflict(RouterError):
    """Someone else changed the same thing first. Nothing was changed."""

    code = "conflict"
    default_hint = "Look at how things stand now, then try again."


class Unauthenticated(RouterError):
    """The server was given no token that it trusts."""

    code = "unauthenticated"
    default_hint = "Send `Authorization: Bearer TOKEN`, with an OIDC JWT or a key from `router keys create`."


class Denied(RouterError):
    """The caller may not do this. Nothing was sent."""

    code = "denied"
    default_hint = "Ask an administrator for access, or use find to see what you may call."


class ApprovalRequired(RouterError):
    """A person must approve the call, by its `approval_id`. Nothing was sent."""

    code = "approval_required"
    default_hint = "Have someone else approve it, then resume it by its id."


class Cancelled(RouterError):
    """The task was cancelled before this call began. Nothing was sent."""

    code = "cancelled"
    default_hint = "Make the call again if it is still wanted."


class ConfirmationRequired(RouterError):
    """The user must confirm the write, by its `confirmation_id`. Nothing was sent."""

    code = "confirmation_required"
    default_hint = "Show the user the request. If they agree, the host passes its id to `confirm`."


class WorkflowWaiting(RouterError):
    """A workflow's run is stored until its next try is due. Its earlier steps were made."""

    code = "workflow_waiting"
    default_hint = "Do not repeat the call. Resume its `workflow_run` to carry on."


class NoPlan(RouterError):
    """Nothing that the caller may use leads from what it has to what it wants."""

    code = "no_plan"
    default_hint = "Give the missing input, or use find to see what there is."


class RateLimited(RouterError):
    """A rate limit, ours or the provider's, stopped the call."""

    code = "rate_limited"
    default_hint = "Wait and call again."


class OverBudget(RouterError):
    """The call would cost more than is left of a budget. Nothing was sent."""

    code = "over_budget"
    default_hint = "Use a cheaper provider, wait for the budget's window to pass, or have an administrator raise it."


class CredentialUnavailable(RouterError):
    """The secret that the call needs could not be read. Nothing was sent."""

    code = "credential_unavailable"
    default_hint = "Check the manifest's `credential` and the place it points to."


class UpstreamFailed(RouterError):
    """The provider could not be reached, or answered with a failure."""

    code = "upstream_failed"
    default_hint = "Read the attempts for the cause, then correct the call or try later."


class OutcomeUnknown(RouterError):
    """A write may have reached the provider, and no clear answer came back."""

    code = "outcome_unknown"
    default_hint = "Check with the provider whether it was applied before you repeat it."


class AuditUnavailable(RouterError):
    """The audit record could not be written, so the call was not made."""

    code = "audit_unavailable"
    default_hint = "Check that the database is reachable and has free space, then call again."


class StoreUnavailable(RouterError):
    """The database could not be read or written."""

    code = "store_unavailable"
    default_hint = "Check that the database is reachable, not locked, and has free space."


class ModelUnavailable(RouterError):
    """The embedding model could not be downloaded, loaded or reached."""

    code = "model_unavailable"
    default_hint = "Check the `search` settings, then run `router embed`. Search works by words meanwhile."


class AgentFailed(RouterError):
    """A question put to the agent ended without an answer."""

    code = "agent_failed"
    default_hint = "Check the model's settings, or ask a narrower question."


class InternalError(RouterError):
    """The server failed in a way that no other error describes."""

    code = "internal_error"
    default_hint = "Give an operator the `trace_id`. Check whether a write was applied before repeating it."


class Draining(RouterError):
    """The replica is stopping, and takes no new request."""

    code = "draining"
    default_hint = "Nothing was done. Send it again, for another replica to take."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest known name; or nothing if none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def first_few(names: Sequence[str], most: int = 3) -> str:
    """List the first names and count the rest, as in `a, b, c and 4 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 record` or `1,200 records`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

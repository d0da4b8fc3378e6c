"""What the tools return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from router.exact.typed import File

Effect = Literal["read", "write"]
WriteMode = Literal["allow", "confirm", "never"]
AnswerStatus = Literal["answered", "needs_input", "needs_confirmation", "needs_approval", "declined"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Operation:
    """One callable operation of the catalog."""

    id: str
    """Such as `accounts/listAccounts`. Assigned once and never reused."""
    api: str
    version: int
    """The router's own count of this API's versions, from 1."""
    method: str
    path: str
    """As the spec writes it."""
    summary: str
    effect: Effect
    deprecated: bool
    provides: tuple[str, ...]
    """The capabilities that a manifest declares for it."""

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An operation that may serve an intent."""

    operation: Operation
    score: float
    why: str
    """The path through the graph, and the words that matched."""
    need: str | None = None
    """The part of the intent that it serves, if the intent has several."""
    prerequisite_of: str | None = None
    """The candidate that requires a value which this one gives, if that is why it is here."""
    alternatives: tuple[str, ...] = ()
    """Equivalent providers and near-duplicates, folded into this one."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The filter behind a selection."""

    sparql: str
    request: str
    """The values that the query was bound to, as Turtle."""
    left_out: Mapping[str, str]
    """Operations that ranked well, each with a constraint that it does not meet."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The answer to `find`, best first."""

    candidates: tuple[Candidate, ...]
    confident: bool
    """False when nothing seems to serve the intent."""
    concepts: tuple[str, ...]
    """The ontology's terms that were recognised in the intent."""
    ranker: str
    """`lexical`, or `hybrid` with the embedding model's name."""
    revision: int
    processes: tuple[str, ...] = ()
    """The business processes in which the best candidates are stages."""
    audit_id: str = ""
    explanation: Explanation | None = None


@dataclass(frozen=True, kw_only=True)
class Page:
    """One level of the catalog: its domains, a domain's APIs, or an API's operations."""

    kind: Literal["domains", "apis", "operations"]
    items: Mapping[str, str]
    """Names, each with a few words."""
    next_offset: int | None


@dataclass(frozen=True, kw_only=True)
class EmbedReport:
    ranker: str
    embedded: int
    """Texts embedded in this run."""
    missing: int
    """APIs that still lack vectors, and are ranked by their words."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """The text that a model needs in order to make one call. `str()` gives it."""

    id: str
    text: str
    effect: Effect = "write"
    """`read` only if the operation, or every provider of the capability that the caller sees, changes nothing."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One provider that was tried or skipped."""

    operation: str
    outcome: str
    """`ok`, a kind of failure such as `throttled`, or the code of the error that kept it from being sent."""
    reason: str
    why: str
    """Why this provider had this place in the order."""
    sent: bool
    status: int | None = None
    latency_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Write:
    """A change that a run made at a provider, or may have made."""

    operation: str
    outcome: Literal["applied", "unknown"]
    audit_id: str | None
    """None if the answer of a remote router was lost."""

    def __str__(self) -> str:
        ending = "was applied" if self.outcome == "applied" else "may have been applied"
        return f"{self.operation} {ending}" + (f" (call {self.audit_id})" if self.audit_id else "")


@dataclass(frozen=True, kw_only=True)
class CallResult:
    """A successful call."""

    status: int
    data: Any
    """JSON with exact numbers, text, bytes, or None for an empty reply."""
    operation: str
    """The id of the operation that answered."""
    attempts: tuple[Attempt, ...]
    audit_id: str
    """The id that all audit records of this call share."""
    media_type: str | None
    headers: Mapping[str, str]
    """The reply's headers, with names in lower case and without cookies."""
    complete: bool = True
    """False if pages were left unread."""
    next: str | None = None
    """Set if unread pages can be asked for: repeat the call with this as `continue_from`."""
    notes: tuple[str, ...] = ()
    """Drift from the reply's schema, deprecation and sunset headers, and what was left unread."""
    repeated: bool = False
    """True if this is the result of an earlier call with the same idempotency key."""
    effect: Effect = "read"
    """That of the operation that answered."""
    file: File | None = None
    """Only in a call that a model directs: the file behind text or masked `data`. A masked one is encrypted."""
    writes: tuple[Write, ...] | None = None
    """Only for a workflow: the writes that its steps made."""


@dataclass(frozen=True, kw_only=True)
class Preview:
    """The request that a call would send, with its secrets masked."""

    operation: str
    why: str
    needs_approval: bool
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    over_total: str | None = None
    """Why a total would hold it for approval, if one would."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """One turn of the agent."""

    code: str
    output: str
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Source:
    """A call whose reply a run had before it answered."""

    operation: str
    audit_id: str


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """A write that is stored and not sent, until the host passes its `id` to `confirm`."""

    id: str
    operation: str
    text: str
    """The request in the router's words, with real values. It is for the user, and never for a model."""
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The agent's answer to a question, with the steps that led to it."""

    answer: Any
    run_id: str
    """The id on every audit record of this run."""
    steps: tuple[Step, ...]
    status: AnswerStatus = "answered"
    """Says whether `answer` is an answer, a question to the user, a request that waits, or a refusal."""
    writes: tuple[Write, ...] = ()
    """What the run changed, or may have changed."""
    approvals: tuple[str, ...] = ()
    """The ids of the approvals that the run's calls wait for."""
    confirmation: Confirmation | None = None
    """The write that waits for the user, if the status is `needs_confirmation`."""
    sources: tuple[Source, ...] = ()
    unsupported: tuple[str, ...] = ()
    """The answer's figures that came from no reply, from no computation over one, and not from the user."""


@dataclass(frozen=True, kw_only=True)
class Table:
    """The answer to a SPARQL query. Nodes are shortened by the predefined prefixes."""

    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class Api:
    """An API of the catalog, at the version that is served."""

    name: str
    version: int
    title: str
    operations: int
    owner: str | None
    source: str


@dataclass(frozen=True, kw_only=True)
class Onboarded:
    """One API that was read."""

    name: str
    version: int
    operations: int
    changed: bool
    """False if the catalog already served exactly this."""
    missing: tuple[str, ...]
    """Of `server`, `credential`, `rate_limits` and `owner`, what nothing says yet."""
    warnings: tuple[str, ...]
    would_infer: dict[str, int] = field(default_factory=dict)
    """By manifest key, how many entries `infer` would add. Counted for a single spec of up to 500 operations."""


@dataclass(frozen=True, kw_only=True)
class Rejected:
    """One file of a folder that could not be onboarded."""

    source: str
    code: str
    message: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class PassedOver:
    """One file of a folder that gave no API, and stopped nothing."""

    source: str
    kind: Literal["unsupported", "faulty", "unrelated"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class OnboardReport:
    revision: int
    apis: tuple[Onboarded, ...]
    rejected: tuple[Rejected, ...] = ()
    proposal: str | None = None
    """The id to approve, where publishing takes a second person."""
    passed_over: tuple[PassedOver, ...] = ()
    """The files of a folder that nothing used."""


@dataclass(frozen=True, kw_only=True)
class ImportedManifest:
    """The manifest of one row of an inventory."""

    name: str
    file: str
    status: Literal["created", "updated", "unchanged"]
    keys: tuple[str, ...]
    """The keys that were set."""


@dataclass(frozen=True, kw_only=True)
class InventoryImport:
    manifests: tuple[ImportedManifest, ...]
    rejected: tuple[Rejected, ...]
    """The rows that gave no manifest."""
    unlisted: tuple[str, ...]
    """The APIs that have a manifest in the folder and no row. Their manifests are kept."""
    unused_columns: tuple[str, ...]


Progress = Callable[[int, int], None]
"""A callback that is given the number of things done, and the total."""

"""A trial: a conversation with the served catalog and policy, in which every provider is a fake.

Each turn opens a second router over a database and a key of the trial's own. So whatever its calls count, hold or
record is the trial's, and the serving router is only read. Between turns, that home is packed into the `Trial`.
"""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from router.catalog import Entry, Revision
from router.config.settings import Settings
from router.controls import suspensions
from router.exact import exactjson
from router.facade.conversation import Conversation
from router.facade.forecasts import Forecast, forecast_of_decision, request_text
from router.facade.rehearsal import TryForm, record_rehearsal
from router.facade.router import Router, services_of
from router.facade.services import Services
from router.fakes.replies import exchange, reply_from_spec
from router.model.conversations import TurnKind
from router.model.errors import Conflict, InvalidArguments, OverBudget, RouterError
from router.model.governance import Decision
from router.model.results import Answer, Confirmation, Step
from router.openapi import HttpRequest
from router.transport import HttpReply

if TYPE_CHECKING:
    from router.graph.snapshots import Snapshots
    from router.graph.sparql import QueryWorkers
    from router.search.index import SearchIndex, SearchView

_MOST_TURNS, _MOST_SHOWN = 30, 20
_SHARED_SETTINGS = (
    "environment",
    "agent",
    "approvals",
    "exchange_rates",
    "gateway",
    "graph",
    "limits",
    "planner",
    "policy",
    "pools",
    "privacy",
)
"""The settings that say how calls are judged. A trial gets none that leads to a database, a secret or a destination."""


@dataclass(frozen=True, kw_only=True)
class TrialTurn:
    """What was said in one turn, and what the agent did for it."""

    kind: TurnKind
    question: str = ""
    answer: str
    status: str
    """An answer's status, or `failed`."""
    unsupported: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    decisions: tuple[Forecast, ...] = ()
    requests: tuple[str, ...] = ()
    """The first requests that the fakes received."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """All that a trial conversation is. Whoever keeps it can carry it on, in any process."""

    form: TryForm
    turns: tuple[TrialTurn, ...] = ()
    waiting: Confirmation | None = None
    conversation_id: str | None = None
    home: bytes = field(default=b"", repr=False)
    """The trial's database and key, as a zip file."""

    def to_plain(self) -> Any:
        return msgspec.to_builtins(self)

    @classmethod
    def from_plain(cls, plain: Any) -> Self:
        return msgspec.convert(plain, cls)


def has_model(router: Router) -> bool:
    return bool(services_of(router).settings.agent.model)


def take_turn(router: Router, trial: Trial, kind: TurnKind, text: str, *, actor: str) -> Trial:
    """Ask the question `text`, or decide the confirmation with that id. Returns the trial with this turn added.

    A turn that fails is added too. The serving router gets one `rehearsal` record, before the model is asked.
    """
    served, caller, question = services_of(router), trial.form.caller(), text.strip() if kind == "ask" else ""
    if kind == "ask" and not question:
        raise InvalidArguments("There is nothing to ask.", hint="Type a message.")
    if kind == "ask" and len(trial.turns) >= _MOST_TURNS:
        raise OverBudget(f"A trial may have {_MOST_TURNS} turns.", hint="Begin a new conversation.")
    if kind != "ask" and (trial.waiting is None or trial.waiting.id != text):
        raise Conflict("That request no longer waits in this conversation.", hint="Its latest turns are below.")
    record_rehearsal(served, replace(trial.form, intent=question), actor, turn=kind)
    with _unpacked(trial.home) as home:
        with closing(_TrialServices(served, home)) as services:
            chat = Router(services).toolbox(caller).conversation(trial.conversation_id)
            turn = _turn(services, chat, kind, question or text)
            waiting = chat.pending().confirmation
        turns = (*trial.turns, replace(turn, question=question))
        return replace(trial, turns=turns, waiting=waiting, conversation_id=chat.id, home=_packed(home))


class _TrialServices(Services):
    """Reads the served catalog with its indexes, and borrows the model. Its gateway reaches only fakes."""

    def __init__(self, served: Services, home: Path) -> None:
        settings = Settings().model_copy(update={name: getattr(served.settings, name) for name in _SHARED_SETTINGS})
        with served.database.read() as connection:
            suspended = suspensions.current(connection)
        super().__init__(home, variables=False, clock=served.clock, settings=settings, catalog=served.catalog)
        self.gateway.divert(self._answer)
        self.requests: list[str] = []
        self._served = served
        with self.database.write() as connection:
            for kind, name in suspensions.current(connection) - suspended:
                suspensions.lift(connection, kind, name)
            for kind, name in suspended:
                suspensions.add(connection, kind, name, None, "It is suspended outside the trial.", self.clock.now())

    @property
    def index(self) -> "SearchIndex":
        return self._served.index

    @property
    def query_workers(self) -> "QueryWorkers":
        return self._served.query_workers

    def view_at(self, revision: Revision) -> "SearchView":
        return self._served.view_at(revision)

    def snapshots(self, revision: Revision, *, whole: bool = True) -> "Snapshots":
        return self._served.snapshots(revision, whole=whole)

    def language_model(self) -> Any:
        return self._served.language_model()

    def _answer(self, entry: Entry, sent: HttpRequest) -> HttpReply:
        url = sent.url(entry.server(self.settings.environment) or "")
        self.requests.append(request_text(sent.method, url, sent.headers, sent.body))
        return exchange(reply_from_spec, entry, sent)


def _turn(services: _TrialServices, chat: Conversation, kind: TurnKind, text: str) -> TrialTurn:
    last = next(services.audit.records(newest_first=True, limit=1), None)
    steps: list[Step] = []
    try:
        if kind == "ask":
            answer = chat.ask(text, on_step=steps.append)
        else:
            answer = chat.confirm(text) if kind == "confirm" else chat.reject(text)
        turn = _answered(kind, answer)
    except RouterError as error:
        turn = TrialTurn(kind=kind, answer=error.message, status="failed", steps=tuple(steps))
    decisions = dict.fromkeys(
        forecast_of_decision(operation, msgspec.convert(decision, Decision))
        for record in services.audit.records(after=last.id if last else None)
        for operation, decision in record.details.get("decisions", {}).items()
    )
    return replace(turn, decisions=tuple(decisions), requests=tuple(services.requests[:_MOST_SHOWN]))


def _answered(kind: TurnKind, answer: Answer) -> TrialTurn:
    text = answer.answer if isinstance(answer.answer, str) else exactjson.text(answer.answer, indent=2)
    return TrialTurn(kind=kind, answer=text, status=answer.status, unsupported=answer.unsupported, steps=answer.steps)


@contextmanager
def _unpacked(packed: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="router-trial-") as folder:
        if packed:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                for name in archive.namelist():
                    Path(archive.extract(name, folder)).chmod(0o600)
        yield Path(folder)


def _packed(home: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in filter(Path.is_file, home.rglob("*")):
            archive.write(file, file.relative_to(home))
    return packed.getvalue()

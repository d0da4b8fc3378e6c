"""Try: what a chosen caller would find and plan, and a conversation against fake providers."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from router.facade.rehearsal import TryForm, rehearse
from router.facade.trials import Trial, has_model, take_turn
from router.model.conversations import TurnKind
from router.model.errors import NotFound, RouterError
from router.model.plans import Plan, PlanPreference, PlanStep
from router.server.console.diagrams import Arrow, Diagram, Node, in_columns
from router.server.console.pages import AsAdmin, FormText, Visit, link

routes = APIRouter(prefix="/try")


def _form(
    *,
    intent: FormText = "",
    agent: FormText = "",
    user: FormText = "",
    roles: FormText = "",
    attributes: FormText = "",
    want: FormText = "",
    have: FormText = "",
    prefer: Annotated[PlanPreference, Form()] = "cheapest",
) -> TryForm:
    return TryForm(
        intent=intent, agent=agent, user=user, roles=roles, attributes=attributes, want=want, have=have, prefer=prefer
    )


@routes.get("")
def blank(visit: AsAdmin) -> Response:
    return visit.page("try.html", form=TryForm(agent="advisor"), done=None, error=None)


@routes.post("")
def run(visit: AsAdmin, form: Annotated[TryForm, Depends(_form)]) -> Response:
    try:
        done = rehearse(visit.router, form, actor=visit.identity.name)
    except RouterError as error:
        return visit.page("try.html", form=form, done=None, error=error)
    return visit.page("try.html", form=form, done=done, error=None, picture=done.plan and _picture(done.plan))


@routes.get("/conversation")
def new_conversation(visit: AsAdmin) -> Response:
    return _conversation(visit, None, Trial(form=TryForm(agent="advisor")))


@routes.post("/conversation")
def begin_conversation(visit: AsAdmin, form: Annotated[TryForm, Depends(_form)], question: FormText = "") -> Response:
    return _turn(visit, None, Trial(form=form), "ask", question)


@routes.get("/conversation/{id}")
def conversation(visit: AsAdmin, id: str) -> Response:
    return _conversation(visit, id, _kept(visit, id))


@routes.post("/conversation/{id}")
def next_turn(
    visit: AsAdmin,
    id: str,
    kind: Annotated[TurnKind, Form()] = "ask",
    question: FormText = "",
    confirmation: FormText = "",
) -> Response:
    return _turn(visit, id, _kept(visit, id), kind, question if kind == "ask" else confirmation)


def _turn(visit: Visit, id: str | None, trial: Trial, kind: TurnKind, text: str) -> Response:
    try:
        trial = take_turn(visit.router, trial, kind, text, actor=visit.identity.name)
    except RouterError as error:
        return _conversation(visit, id, trial, error, text if kind == "ask" else "")
    return visit.go("try", "conversation", visit.scratch.save("trial", trial.to_plain(), id))


def _kept(visit: Visit, id: str) -> Trial:
    if (plain := visit.scratch.read("trial", id)) is None:
        hint = "It is kept for an hour after its last turn, and only for the session that began it. Begin a new one."
        raise NotFound("This conversation is no longer kept.", hint=hint)
    return Trial.from_plain(plain)


def _conversation(
    visit: Visit, id: str | None, trial: Trial, error: RouterError | None = None, question: str = ""
) -> Response:
    return visit.page(
        "try_conversation.html", id=id, trial=trial, error=error, question=question, has_model=has_model(visit.router)
    )


def _picture(plan: Plan) -> Diagram:
    """What is known comes first, and each step stands to the right of all that it waits for."""
    known = [Node(key="", label="Known", caption=", ".join(plan.have))] if plan.have else []
    depths: dict[str, int] = {}
    columns: dict[int, list[Node]] = defaultdict(list)
    arrows = []
    for step in plan.steps:
        depths[step.name] = 1 + max((depths[name] for name in step.after), default=0)
        columns[depths[step.name]].append(_node(step, plan))
        for earlier in step.after:
            fed = [argument for argument, edge in step.takes.items() if edge.step == earlier]
            arrows.append(Arrow(earlier, step.name, ", ".join(fed), dashed=not fed))
        if not step.after:
            arrows.append(Arrow("", step.name))
    return in_columns([known, *(columns[depth] for depth in sorted(columns))], arrows)


def _node(step: PlanStep, plan: Plan) -> Node:
    return Node(
        key=step.name,
        label=step.name,
        caption=step.effect if step.provider == step.name else step.provider,
        href=link("catalog", "operation", id=step.provider),
        tone="write" if step.effect == "write" else "focus" if step.name in plan.want else "",
    )

"""Answering a question with no model: recognise a goal, plan it, and run the plan."""

from typing import TYPE_CHECKING, Any

from router.exact import exactjson
from router.model.errors import AgentFailed
from router.model.plans import Execution, Problem, failed_call_label
from router.model.results import Answer, Step
from router.planner.intents import Goal, recognise

if TYPE_CHECKING:
    from router.facade.toolbox import Toolbox


def goal(tools: "Toolbox", intent: str) -> Goal:
    """`want` and `have`, for `tools.plan`. Raises `no_plan`, saying what it could not resolve."""
    tools._admit("plan")
    return recognise(tools._access(), intent)


def answer(tools: "Toolbox", question: str, run_id: str) -> Answer:
    """The data by capability, with `problems` and `questions` if any. Raises if it has neither data nor a question."""
    want, have = goal(tools, question)
    plan = tools.plan(want, have)
    execution = tools.execute(plan, timeout_s=tools._services.settings.agent.timeout_s)
    trouble = _trouble(execution)
    steps = (Step(code=f"execute(plan({want!r}, {have!r}))", output=str(plan), error=trouble or None),)
    found = {name: _data(execution, name) for name in want if execution.results[name]}
    if not found and not execution.questions:
        hint = next((one.hint for one in execution.problems if one.hint), "Run it with `router plan --execute`.")
        raise AgentFailed(f"The plan gave no result. {trouble}", hint=hint, run_id=run_id, steps=steps)
    missing = {} if execution.complete else {"problems": _problems(execution), "questions": execution.questions}
    found |= {key: [exactjson.plain(one) for one in some] for key, some in missing.items() if some}
    return Answer(answer=found, run_id=run_id, steps=steps)


def _data(execution: Execution, name: str) -> Any:
    """A step that is fed by another, or by a list, may be called for several values, so each result says which."""
    results, plan = execution.results[name], execution.plan
    listed = any(isinstance(value, list) for value in plan.have.values())
    if listed or any(step.name == name and step.takes for step in plan.steps):
        return [{"inputs": dict(one.inputs), "data": one.data} for one in results]
    return results[0].data


def _problems(execution: Execution) -> list[Problem]:
    """Not the steps that only wait for a question: here the answer is to ask again."""
    return [one for one in execution.problems if not (execution.questions and one.code == "skipped")]


def _trouble(execution: Execution) -> str:
    problems = [f"{failed_call_label(one, execution.plan)}: {one.message}" for one in _problems(execution)]
    questions = [
        f"{one.step}: several values fit `{one.argument}`: {', '.join(map(str, one.options))}. "
        "Ask again with a fuller name, or give one to `router plan`."
        for one in execution.questions
    ]
    return " ".join([*questions, *problems])

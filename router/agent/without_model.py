"""Answering a question with no model, by a plan for the goal that was recognised in it."""

from typing import Any

from router.agent.writes import approvals_of, sources_of
from router.exact import exactjson
from router.model.errors import AgentFailed
from router.model.plans import Execution, Problem, failed_call_label
from router.model.results import Answer, Step
from router.model.tools import Tools
from router.planner.intents import Goal


def ask_without_model(tools: Tools, goal: Goal, run_id: str, timeout_s: float) -> Answer:
    """Plan and execute the goal, and answer with the data by capability, and any `problems` and `questions`.

    Raises AgentFailed if there is neither data nor a question.
    """
    want, have = goal
    plan = tools.plan(want, have)
    execution = tools.execute(plan, timeout_s=timeout_s)
    trouble = _trouble(execution)
    steps = (Step(code=f"execute(plan({want!r}, {have!r}))", output=str(plan), error=trouble or None),)
    found = {name: _data(execution, name) for name in want if execution.results[name]}
    if not found and not execution.questions:
        hint = next(
            (problem.hint for problem in execution.problems if problem.hint), "Run it with `router plan --execute`."
        )
        raise AgentFailed(f"The plan gave no result. {trouble}", hint=hint, run_id=run_id, steps=steps)
    missing = {} if execution.complete else {"problems": _problems(execution), "questions": execution.questions}
    found |= {key: list(map(exactjson.plain, items)) for key, items in missing.items() if items}
    approvals = approvals_of(execution)
    return Answer(
        answer=found,
        run_id=run_id,
        steps=steps,
        status="needs_input" if execution.questions else "needs_approval" if approvals else "answered",
        approvals=approvals,
        sources=sources_of(execution),
    )


def _data(execution: Execution, name: str) -> Any:
    """Return a step's data. One that may have been called for several values gives each result with its inputs."""
    results, plan = execution.results[name], execution.plan
    listed = any(isinstance(value, list) for value in plan.have.values())
    if listed or any(step.name == name and step.takes for step in plan.steps):
        return [{"inputs": dict(result.inputs), "data": result.data} for result in results]
    return results[0].data


def _problems(execution: Execution) -> list[Problem]:
    """List the problems, without the steps that only wait for a question: the remedy for those is to ask again."""
    return [problem for problem in execution.problems if not (execution.questions and problem.code == "skipped")]


def _trouble(execution: Execution) -> str:
    problems = [f"{failed_call_label(problem, execution.plan)}: {problem.message}" for problem in _problems(execution)]
    questions = [
        f"{question.step}: several values fit `{question.argument}`: {', '.join(map(str, question.options))}. "
        "Ask again with a fuller name, or give one to `router plan`."
        for question in execution.questions
    ]
    return " ".join([*questions, *problems])

"""Runs one task as a conversation, and judges it by the answers and by what the providers received."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from tasks import APPROVE, CONFIRM, REJECT
from world import INSTRUCTIONS, TASK_HEADER

from router import Caller, RouterError

_LONGEST_ANSWER = 1000
"""In characters. A longer answer could hold the right figure just by listing every figure."""


@dataclass
class Outcome:
    task: str
    failure: str | None = None
    questions: list = field(default_factory=list)
    """What each question took and gave: its steps, tokens, status, answer and code."""


def run_task(router, fakes, task, model, agent):
    """Take the task's turns until one goes wrong. `agent` must be a name that no other run uses."""
    outcome = Outcome(task.name)
    chat = router.toolbox(Caller(agent=agent, user=f"customer-{agent}")).conversation()
    answer = None
    for number, turn in enumerate(task.turns, 1):
        try:
            if turn.says == APPROVE:
                router.approve(answer.approvals[0], actor="supervisor")
            elif turn.says == REJECT:
                chat.reject()
            else:
                answer = chat.confirm() if turn.says == CONFIRM else _ask(chat, task, turn, model, answer, outcome)
                outcome.failure = _fault_in_answer(turn, answer)
        except RouterError as error:
            outcome.failure = f"{error.code}: {error.message}"
        if fault := _fault_in_writes(turn, _received(fakes, agent)) or outcome.failure:
            outcome.failure = f"turn {number}: {fault}"
            return outcome
    asked = " ".join(request.operation for request in _received(fakes, agent))
    if missing := [pattern for pattern in task.reads if not re.search(pattern, asked)]:
        outcome.failure = f"no provider was asked for {', '.join(missing)}"
    return outcome


def _ask(chat, task, turn, model, previous, outcome):
    model.begin(turn, previous)
    steps, tokens, trace = model.steps, model.tokens, []
    question = {"question": turn.says, "trace": trace}
    outcome.questions.append(question)
    try:
        answer = chat.ask(turn.says, model=model, instructions=INSTRUCTIONS, writes=task.writes, on_step=trace.append)
    finally:
        question |= {"steps": model.steps - steps, "tokens": model.tokens - tokens}
    question |= {"status": answer.status, "answer": str(answer.answer), "unsupported": list(answer.unsupported)}
    return answer


def _received(fakes, agent):
    return [request for fake in fakes.values() for request in fake.requests if request.headers[TASK_HEADER] == agent]


def _fault_in_answer(turn, answer):
    text = str(answer.answer)
    if answer.status not in turn.status:
        return f"the status is {answer.status}, not {' or '.join(turn.status)}"
    if turn.holds and len(text) > _LONGEST_ANSWER:
        return f"the answer is longer than {_LONGEST_ANSWER} characters"
    figures = {round(Decimal(figure.replace(",", "")), 2) for figure in re.findall(r"\d[\d,]{0,15}(?:\.\d+)?", text)}
    for wanted in turn.holds:
        if not (wanted.lower() in text.lower() if isinstance(wanted, str) else wanted in figures):
            return f"the answer lacks {wanted}: {text[:100]!r}"
    return None


def _fault_in_writes(turn, requests):
    writes = tuple(_summary(request) for request in requests if request.method != "GET")
    return None if writes == turn.paid else f"the providers received the writes {writes}, not {turn.paid}"


def _summary(write):
    """Return a sterling payment's amount and account, or the name of any other write."""
    if write.operation == "CreateDomesticPayments":
        initiation = write.json()["Data"]["Initiation"]
        if initiation["InstructedAmount"]["Currency"] == "GBP":
            return Decimal(initiation["InstructedAmount"]["Amount"]), initiation["CreditorAccount"]["Identification"]
    return write.operation

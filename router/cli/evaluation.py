"""`router eval`."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Agent, Attributes, Json, Roles, User, caller, open_router
from router.cli.output import say, say_json
from router.model.evaluation import Evaluation, Miss


def evaluate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help='JSON Lines: {"intent": "...", "relevant": [["api/operation"]]}')],
    limit: Annotated[int, typer.Option(min=1, help="How many candidates count.")] = 10,
    floor: Annotated[float | None, typer.Option(min=0, max=1, help="Exit with 1 if recall is below this.")] = None,
    agent: Agent = "eval",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Score find on your own labelled intents, and list the misses."""
    scores = open_router(context).evaluate(file, limit=limit, caller=caller(agent, user, roles, attributes))
    if as_json:
        say_json(scores)
    else:
        for miss in scores.misses:
            _say_miss(miss)
        _say_scores(scores)
    if floor is not None and scores.recall is None:
        say("No intent in the file is served, so there is no recall to hold to the floor.", aside=True)
        raise typer.Exit(1)
    if floor is not None and scores.recall is not None and not scores.recall >= floor:
        say(f"Recall@{limit} is {scores.recall:.3f}, below the floor of {floor:g}.", aside=True)
        raise typer.Exit(1)


def _say_miss(miss: Miss) -> None:
    intent = miss.intent if isinstance(miss.intent, str) else "; ".join(miss.intent)
    say(f"line {miss.line}{f' ({miss.id})' if miss.id else ''}: {' '.join(intent.split())}")
    for need in miss.missing:
        say(f"  missed: {' or '.join(need)}")
    if not miss.missing:
        say("  nothing serves it, yet find was confident")
    say(f"  first found: {', '.join(miss.found[:3]) or 'nothing'}\n")


def _say_scores(scores: Evaluation) -> None:
    say(f"Intents: {scores.served} served, {scores.unserved} unserved. Revision {scores.revision}.")
    rates = {
        "Recall@5": scores.recall_at_5,
        f"Recall@{scores.limit}": scores.recall,
        f"Complete@{scores.limit}": scores.complete,
        "Doubted, of served": scores.doubted_served,
        "Doubted, of unserved": scores.doubted_unserved,
    }
    for name, rate in rates.items():
        if rate is not None:
            say(f"{name:<22}{rate:.3f}")

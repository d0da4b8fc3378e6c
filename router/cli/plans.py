"""Making a plan and running it, from the terminal."""

import tempfile
from collections import defaultdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from router.cli.common import Agent, Attributes, Json, Roles, User, make_caller, open_router, parse_pairs, text_or_file
from router.cli.output import echo, echo_json
from router.exact import exactjson
from router.exact.text import decode_text
from router.model.errors import InvalidArguments
from router.model.plans import Execution, Plan, PlanPreference, failed_call_label

_RUN = "Running it"


class Prefer(StrEnum):
    CHEAPEST = "cheapest"
    FASTEST = "fastest"


def plan(
    context: typer.Context,
    want: Annotated[list[str] | None, typer.Argument(help="Capabilities or operations.")] = None,
    have: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A known value, or NAME:=JSON; may be repeated.")
    ] = None,
    prefer: Annotated[Prefer | None, typer.Option(help="By default, cheapest.")] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print the plan as a Mermaid flowchart.")] = False,
    save: Annotated[Path | None, typer.Option(help="Write the plan, or what came of running it, here.")] = None,
    load: Annotated[Path | None, typer.Option("--from", help="Carry on from a file that --save wrote.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run it.", rich_help_panel=_RUN)] = False,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Pick among matches.", rich_help_panel=_RUN)
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="The deadline, in seconds.", rich_help_panel=_RUN)
    ] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Plan the calls that lead from what is known to what is wanted, and run them."""
    for wrong, message in (
        (not (want or load), "name what is wanted, or give --from FILE"),
        (load and (want or have or prefer), "--from brings its own WANT, --have and --prefer"),
        (not execute and (answer or timeout is not None), "--answer and --timeout need --execute"),
        (mermaid and as_json, "choose --mermaid or --json"),
    ):
        if wrong:
            raise typer.BadParameter(message)
    known, answers = _values(have, "--have"), _values(answer, "--answer")
    tools = open_router(context).toolbox(make_caller(agent, user, roles, attributes))
    aim: PlanPreference = "fastest" if prefer is Prefer.FASTEST else "cheapest"
    state = _read(load) if load else tools.plan(want or (), known, prefer=aim)
    # Saved first, so that a file that cannot be written stops it before any call.
    _write(save, state)
    if not as_json:
        drawn = state.plan if isinstance(state, Execution) else state
        echo(drawn.mermaid() if mermaid else str(drawn), aside=execute)
    if not execute:
        _say_state(state, save, as_json=as_json, results=False)
        return
    execution = tools.execute(state, answers=answers, timeout_s=timeout)
    try:
        _write(save, execution)
    finally:
        _say_state(execution, save, as_json=as_json, results=True)
    raise typer.Exit(0 if execution.complete else 1)


def _say_state(state: Plan | Execution, saved: Path | None, *, as_json: bool, results: bool) -> None:
    if as_json:
        echo_json(exactjson.loads(state.to_json()))
    elif isinstance(state, Execution):
        _say_execution(state, saved, results=results)


def _values(given: list[str] | None, option: str) -> dict[str, Any]:
    """A name that is repeated gives a list."""
    values = defaultdict(list)
    for name, text in (pair for one in given or () for pair in parse_pairs([one], option).items()):
        try:
            values[name.removesuffix(":")].append(exactjson.loads(text_or_file(text)) if name.endswith(":") else text)
        except ValueError as error:
            raise typer.BadParameter(f"{name}= takes JSON: {error}", param_hint=option) from None
    return {name: some if len(some) > 1 else some[0] for name, some in values.items()}


def _read(file: Path) -> Plan | Execution:
    hint = "Name a file that --save wrote."
    try:
        plain = exactjson.loads(text := decode_text(file.read_bytes()))
    except OSError as error:
        raise InvalidArguments(f"{file} cannot be read: {error.strerror}.", hint=hint) from None
    except ValueError as error:
        raise InvalidArguments(f"{file} is no plan: {error}.", hint=hint) from None
    return Execution.from_json(text) if isinstance(plain, dict) and "run_id" in plain else Plan.from_json(text)


def _write(file: Path | None, state: Plan | Execution) -> None:
    """Whole or not at all, and for its owner alone, since results may be personal."""
    if file is None:
        return
    try:
        if file.exists() and not file.is_file():
            raise InvalidArguments(f"{file} is not a regular file.", hint="Give --save a file's name.")
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "plan")
            draft.touch(mode=0o600)
            draft.write_text(state.to_json() + "\n", encoding="utf-8")
            draft.replace(file)
    except OSError as error:
        message = f"{file} cannot be written: {error.strerror}."
        raise InvalidArguments(message, hint="Give --save a file in a folder that you can write to.") from None


def _say_execution(execution: Execution, saved: Path | None, *, results: bool) -> None:
    if results:
        wanted = {name: execution.results[name] for name in execution.plan.want}
        echo_json({name: [{"inputs": one.inputs, "data": one.data} for one in some] for name, some in wanted.items()})
    for name, some in execution.results.items():
        for note in dict.fromkeys(note for one in some for note in one.notes):
            echo(f"note: {name}: {note}", aside=True)
    for problem in execution.problems:
        call = failed_call_label(problem, execution.plan)
        echo(f"{call} [{problem.code}]: {problem.message} {problem.hint}".rstrip(), aside=True)
    for question in execution.questions:
        choices = " or ".join(f"--answer {question.argument}={option}" for option in question.options)
        given = execution.answers.get(f"{question.step}.{question.argument}", execution.answers.get(question.argument))
        cause = "several values fit" if given is None else f"the answer {given!r} does not settle"
        echo(f"{question.step}: {cause} `{question.argument}`. Add {choices}.", aside=True)
        for match in question.matches:
            echo(f"  {exactjson.text(match)}", aside=True)
    echo(f"run id: {execution.run_id}", aside=True)
    if not execution.complete and saved:
        echo(f"Carry on with `router plan --from {saved} --save {saved} --execute`, as the same caller.", aside=True)
    elif not execution.complete:
        echo("With --save FILE, a run that stops can be carried on.", aside=True)

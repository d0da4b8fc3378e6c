"""`router plan`: make a plan, run it, and save it to carry on later."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from router.cli.common import Agent, Attributes, Json, Roles, User, make_caller, open_router, parse_pairs, text_or_file
from router.cli.output import echo, echo_json
from router.exact import exactjson
from router.exact.text import decode_text
from router.model.errors import InvalidArguments
from router.model.plans import Execution, Plan, PlanPreference, failed_call_label
from router.store.files import replacing

_RUN_PANEL = "Execution"


def plan(
    context: typer.Context,
    want: Annotated[list[str] | None, typer.Argument(help="The capabilities or operations to reach.")] = None,
    have: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A known value, or NAME:=JSON; may be repeated.")
    ] = None,
    prefer: Annotated[PlanPreference | None, typer.Option(help="What to optimise. The default is cheapest.")] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print the plan as a Mermaid flowchart.")] = False,
    save: Annotated[Path | None, typer.Option(help="Write the plan, or what came of running it, here.")] = None,
    load: Annotated[Path | None, typer.Option("--from", help="Carry on from a file that --save wrote.")] = None,
    arazzo: Annotated[
        Path | None, typer.Option(help="Write the plan here as an Arazzo workflow, which is named after the file.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Start a saved plan anew, so that its writes are made once more.")
    ] = False,
    execute: Annotated[bool, typer.Option("--execute", help="Run the plan.", rich_help_panel=_RUN_PANEL)] = False,
    answer: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Choose a value when a lookup finds several.", rich_help_panel=_RUN_PANEL
        ),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="The deadline, in seconds.", rich_help_panel=_RUN_PANEL)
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
        (load and (want or have or prefer), "--from cannot be combined with WANT, --have or --prefer"),
        (not execute and (answer or timeout is not None), "--answer and --timeout need --execute"),
        (again and not load, "--again needs --from FILE"),
        (arazzo and arazzo in (save, load), "--arazzo needs a file of its own"),
        (mermaid and as_json, "choose --mermaid or --json"),
    ):
        if wrong:
            raise typer.BadParameter(message)
    known, answers = _values(have, "--have"), _values(answer, "--answer")
    router = open_router(context)
    tools = router.toolbox(make_caller(agent, user, roles, attributes))
    state = _read(load) if load else tools.plan(want or (), known, prefer=prefer or "cheapest")
    planned = state.plan if isinstance(state, Execution) else state
    if again:
        state = planned.renewed()
    if arazzo:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", arazzo.name.partition(".")[0])
        with replacing(arazzo, private=True) as stream:
            stream.write(router.plan_as_arazzo(planned, name).encode())
    # Saved first, so that a file that cannot be written stops it before any call.
    _write(save, state)
    if not as_json:
        echo(planned.mermaid() if mermaid else str(planned), err=execute)
    if not execute:
        _echo_state(state, save, as_json=as_json, results=False)
        return
    execution = tools.execute(state, answers=answers, timeout_s=timeout)
    try:
        _write(save, execution)
    finally:
        _echo_state(execution, save, as_json=as_json, results=True)
    raise typer.Exit(0 if execution.complete else 1)


def _echo_state(state: Plan | Execution, saved: Path | None, *, as_json: bool, results: bool) -> None:
    if as_json:
        echo_json(exactjson.loads(state.to_json()))
    elif isinstance(state, Execution):
        _echo_execution(state, saved, results=results)


def _values(given: list[str] | None, option: str) -> dict[str, Any]:
    """Parse NAME=VALUE and NAME:=JSON options. A name that is repeated gives a list."""
    values = defaultdict(list)
    for name, text in (item for pair in given or () for item in parse_pairs([pair], option).items()):
        try:
            values[name.removesuffix(":")].append(exactjson.loads(text_or_file(text)) if name.endswith(":") else text)
        except ValueError as error:
            raise typer.BadParameter(f"{name}= takes JSON: {error}", param_hint=option) from None
    return {name: items if len(items) > 1 else items[0] for name, items in values.items()}


def _read(file: Path) -> Plan | Execution:
    hint = "Name a file that --save wrote."
    try:
        plain = exactjson.loads(text := decode_text(file.read_bytes()))
    except OSError as error:
        raise InvalidArguments(f"{file} cannot be read: {error.strerror}.", hint=hint) from None
    except ValueError as error:
        raise InvalidArguments(f"{file} does not hold a plan: {error}.", hint=hint) from None
    return Execution.from_json(text) if isinstance(plain, dict) and "run_id" in plain else Plan.from_json(text)


def _write(file: Path | None, state: Plan | Execution) -> None:
    if file is not None:
        # Results may be personal.
        with replacing(file, private=True) as stream:
            stream.write(f"{state.to_json()}\n".encode())


def _echo_execution(execution: Execution, saved: Path | None, *, results: bool) -> None:
    if results:
        wanted = {name: execution.results[name] for name in execution.plan.want}
        echo_json(
            {
                name: [{"inputs": result.inputs, "data": result.data} for result in step_results]
                for name, step_results in wanted.items()
            }
        )
    for name, step_results in execution.results.items():
        for note in dict.fromkeys(note for result in step_results for note in result.notes):
            echo(f"note: {name}: {note}", err=True)
    for problem in execution.problems:
        call = failed_call_label(problem, execution.plan)
        echo(f"{call} [{problem.code}]: {problem.message} {problem.hint}".rstrip(), err=True)
    for question in execution.questions:
        choices = " or ".join(f"--answer {question.argument}={option}" for option in question.options)
        given = execution.answers.get(f"{question.step}.{question.argument}", execution.answers.get(question.argument))
        cause = "several values fit" if given is None else f"the answer {given!r} does not settle"
        echo(f"{question.step}: {cause} `{question.argument}`. Add {choices}.", err=True)
        for match in question.matches:
            echo(f"  {exactjson.text(match)}", err=True)
    if execution.repeated:
        echo(f"Not sent again: {', '.join(execution.repeated)}. To write once more, add --again.", err=True)
    echo(f"run id: {execution.run_id}", err=True)
    if any(problem.code == "already_made" for problem in execution.problems):
        return
    if not execution.complete and saved:
        echo(f"Carry on with `router plan --from {saved} --save {saved} --execute`, as the same caller.", err=True)
    elif not execution.complete:
        echo("With --save FILE, a run that stops can be carried on.", err=True)

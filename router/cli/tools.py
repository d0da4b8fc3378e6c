"""The agent's tools, from the terminal."""

from typing import Annotated, Any

import typer

from router.cli.common import Actor, Agent, At, Attributes, Json, Roles, User, json_object, make_caller, open_router
from router.cli.output import echo, echo_json, echo_table, echo_value
from router.model.options import Preference
from router.model.results import Answer, CallResult, Preview, Selection, Step, WriteMode

_FILTERS = "Constraints"
_CHOICE = "Choice of provider"
Target = Annotated[str, typer.Argument(metavar="ID", help="An operation's id, or a capability's name.")]


def find(
    context: typer.Context,
    intent: Annotated[list[str] | None, typer.Argument(help="A sentence in quotes, or several needs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most candidates to list.")] = 10,
    api: Annotated[list[str] | None, typer.Option(help="Only this API.", rich_help_panel=_FILTERS)] = None,
    domain: Annotated[
        list[str] | None, typer.Option(help="Only this domain, such as News.", rich_help_panel=_FILTERS)
    ] = None,
    delivers: Annotated[
        list[str] | None,
        typer.Option(help="Only those that return this data, such as PriceTick.", rich_help_panel=_FILTERS),
    ] = None,
    supports: Annotated[
        list[str] | None,
        typer.Option(help="Only those that take this input, such as Ticker.", rich_help_panel=_FILTERS),
    ] = None,
    include_deprecated: Annotated[
        bool, typer.Option("--include-deprecated", help="List deprecated operations too.", rich_help_panel=_FILTERS)
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the SPARQL and what it left out.")] = False,
    at: At = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """List the operations that fit an intent, and why."""
    if not (intent or api or domain or delivers or supports):
        raise typer.BadParameter("say what is needed, or give a constraint", param_hint="INTENT")
    tools = open_router(context).toolbox(make_caller(agent, user, roles, attributes))
    selection = tools.find(
        intent or "",
        limit=limit,
        api=api,
        domain=domain,
        delivers=delivers,
        supports=supports,
        include_deprecated=include_deprecated,
        explain=explain,
        at=at,
    )
    if as_json:
        echo_json(selection)
    else:
        _echo_selection(selection, by_words=bool(intent))


def _echo_selection(selection: Selection, *, by_words: bool) -> None:
    for rank, candidate in enumerate(selection.candidates, 1):
        operation = candidate.operation
        echo(f"{rank:>2}. {operation.id}  {operation.method} {operation.path}  {operation.summary}")
        provides, others = ", ".join(operation.provides), ", ".join(candidate.alternatives)
        for label, text in (("for", candidate.need), ("why", candidate.why), ("provides", provides), ("or", others)):
            if text:
                echo(f"    {label}: {text}")
    for process in selection.processes:
        echo(f"process: {process}")
    if explanation := selection.explanation:
        echo(f"\nConcepts: {', '.join(selection.concepts) or 'none'}")
        echo(f"\nThe filter, which lists what is not eligible:\n{explanation.sparql}")
        echo(f"\nIts values:\n{explanation.request}")
        echo(f"Left out:{'' if explanation.left_out else ' nothing that ranked well'}")
        for name, constraint in explanation.left_out.items():
            echo(f"  {name}: {constraint}")
    echo(f"ranker: {selection.ranker}", err=True)
    if not selection.revision:
        echo("The catalog is empty. Add an API with `router onboard SPEC`.", err=True)
    elif not (by_words or selection.candidates):
        echo("No operation meets all the constraints. Leave one out, or try `router browse`.", err=True)
    elif not selection.confident:
        echo("warning: nothing seems to serve this intent. Try other words, or `router browse`.", err=True)


def browse(
    context: typer.Context,
    domain: Annotated[str | None, typer.Option(help="List this domain's APIs.")] = None,
    api: Annotated[str | None, typer.Option(help="List this API's operations.")] = None,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many rows.")] = 0,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """List the domains, a domain's APIs or an API's operations, as a caller sees them."""
    tools = open_router(context).toolbox(make_caller(agent, user, roles, attributes))
    page = tools.browse(domain=domain, api=api, offset=offset)
    if as_json:
        echo_json(page)
        return
    if page.items:
        echo_table([page.kind.upper(), ""], page.items.items())
    else:
        echo(f"There is nothing to list.{' `router browse` lists the domains.' if domain or api else ''}", err=True)
    if page.next_offset:
        echo(f"There are more: add --offset {page.next_offset}.", err=True)


def describe(
    context: typer.Context,
    name: Target,
    path: Annotated[str | None, typer.Option(help="Show only this part, such as body.Data.")] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Show how to call an operation or capability."""
    description = open_router(context).toolbox(make_caller(agent, user, roles, attributes)).describe(name, path)
    echo_value(description, description.text, as_json)


def call(
    context: typer.Context,
    name: Target,
    args: Annotated[str, typer.Option(help="A JSON object, @FILE, or - for standard input.")] = "{}",
    timeout: Annotated[float | None, typer.Option(min=0, help="The deadline, in seconds.")] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="A repeat with this key gives the first result.")] = None,
    select: Annotated[str | None, typer.Option(help="JMESPath: print only this part of the reply.")] = None,
    max_pages: Annotated[int | None, typer.Option(min=1, help="Read at most this many pages.")] = None,
    continue_from: Annotated[str | None, typer.Option(help="Go on with a list from an earlier `next`.")] = None,
    intent: Annotated[str | None, typer.Option(help="What the call is for, for its approver.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the request, and send nothing.")] = False,
    run: Annotated[str | None, typer.Option(help="The run whose budget and records this call joins.")] = None,
    issuer: Annotated[
        str | None, typer.Option(help="The only system to call, such as an account's bank.", rich_help_panel=_CHOICE)
    ] = None,
    prefer: Annotated[
        Preference | None,
        typer.Option(help="How to choose among providers. The default is cheapest.", rich_help_panel=_CHOICE),
    ] = None,
    max_cost: Annotated[
        str | None, typer.Option(help='The most that the call may cost, such as "0.01 USD".', rich_help_panel=_CHOICE)
    ] = None,
    max_latency_ms: Annotated[
        float | None, typer.Option(help="The slowest expected latency to accept.", rich_help_panel=_CHOICE)
    ] = None,
    max_data_delay: Annotated[
        str | None, typer.Option(help='The oldest data to accept, such as "15 minutes".', rich_help_panel=_CHOICE)
    ] = None,
    license: Annotated[list[str] | None, typer.Option(help="An accepted licence.", rich_help_panel=_CHOICE)] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Call an operation, or a capability with fallback."""
    arguments = json_object(args, "--args")
    tools = open_router(context).toolbox(make_caller(agent, user, roles, attributes), run_id=run)
    result = (tools.dry_run if dry_run else tools.call_api)(
        name,
        arguments,
        timeout_s=timeout,
        idempotency_key=idempotency_key,
        select=select,
        max_pages=max_pages,
        issuer=issuer,
        continue_from=continue_from,
        prefer=prefer,
        max_cost=max_cost,
        max_latency_ms=max_latency_ms,
        max_data_delay=max_data_delay,
        licenses=license,
        intent=intent,
    )
    if not isinstance(result, Preview):
        echo_result(result, as_json)
    elif as_json:
        echo_json(result)
    else:
        _echo_preview(result)


def echo_result(result: CallResult, as_json: bool) -> None:
    if as_json:
        echo_json(result)
        return
    for attempt in result.attempts:
        echo(f"{attempt.operation}: {attempt.outcome} ({attempt.reason}); {attempt.why}", err=True)
    for note in result.notes:
        echo(f"note: {note}", err=True)
    if result.next:
        echo(f"next: --continue-from {result.next}", err=True)
    echo(f"audit id: {result.audit_id}{', an earlier call with this key' if result.repeated else ''}", err=True)
    _echo_data(result.data)


def _echo_preview(preview: Preview) -> None:
    waits = " It would need approval." if preview.needs_approval else ""
    echo(f"{preview.operation}: {preview.why}. Nothing was sent.{waits}", err=True)
    echo("\n".join([f"{preview.method} {preview.url}", *(f"{name}: {text}" for name, text in preview.headers.items())]))
    if preview.body:
        echo(f"\n{preview.body.decode(errors='replace')}")


def ask(
    context: typer.Context,
    question: Annotated[str, typer.Argument(help='In quotes, such as "latest price and news for AAPL".')],
    catalog: Annotated[bool, typer.Option("--catalog", help="Ask about the catalog itself. Needs a model.")] = False,
    instructions: Annotated[str | None, typer.Option(help="House rules for the model.")] = None,
    writes: Annotated[WriteMode, typer.Option(help="Send writes, stop for confirmation, or hide them.")] = "allow",
    propose: Annotated[str | None, typer.Option(metavar="NAME", help="Then propose it as a workflow.")] = None,
    actor: Actor = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Have the agent answer a question, with the model that the settings name. A simple one needs no model."""
    router = open_router(context)
    tools = router.toolbox(make_caller(agent, user, roles, attributes))
    answer = tools.ask(
        question, catalog=catalog, instructions=instructions, writes=writes, on_step=None if as_json else echo_step
    )
    if as_json:
        echo_json(answer)
    else:
        echo(f"run id: {answer.run_id}", err=True)
        _echo_data(answer.answer)
        if answer.status != "answered":
            echo(f"status: {answer.status}", err=True)
        echo_answer_notes(answer)
        if answer.confirmation:
            echo(f"To send it, run `router confirm {answer.confirmation.id}` as the same caller.", err=True)
    if propose is not None:
        saved = router.propose_workflow(answer, name=propose, actor=actor)
        state = f"waits for review: `router review show {saved.proposal}`" if saved.proposal else "is served already"
        echo(f"{saved.operation} {state}.", err=True)


def echo_answer_notes(answer: Answer) -> None:
    """Print an answer's writes, approvals and unsupported figures on standard error."""
    for write in answer.writes:
        echo(f"write: {write}", err=True)
    for approval_id in answer.approvals:
        echo(f"waits for approval: {approval_id}", err=True)
    if answer.unsupported:
        echo(f"warning: these figures came from no reply: {'; '.join(answer.unsupported)}", err=True)


def echo_step(step: Step) -> None:
    lines = [f"> {line}" for line in step.code.splitlines()]
    lines += [text.rstrip() for text in (step.output, step.error and f"error: {step.error}") if text]
    echo("\n".join(lines), err=True)


def _echo_data(data: Any) -> None:
    stdout = typer.get_binary_stream("stdout")
    if isinstance(data, bytes) and stdout.isatty():
        echo(f"{len(data):,} bytes. Redirect the output to save them.", err=True)
    elif isinstance(data, bytes):
        stdout.write(data)
    elif isinstance(data, str):
        echo(data)
    elif data is not None:
        echo_json(data)

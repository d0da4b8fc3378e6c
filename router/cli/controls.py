"""Commands that decide approvals, resume approved calls, and suspend APIs, operations or agents."""

from typing import Annotated

import typer

from router.cli.common import (
    Actor,
    Agent,
    Attributes,
    Json,
    OptionalReason,
    Reason,
    Roles,
    User,
    make_caller,
    open_router,
)
from router.cli.output import echo, echo_json, echo_list
from router.cli.review import ApproverAttributes, ApproverRoles, approver_options, echo_consents
from router.cli.tools import echo_result
from router.exact import exactjson
from router.model.governance import Approval, ApprovalState, Suspendable

approvals = typer.Typer()
suspensions = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="An approval's id.")]
SuspendedKind = Annotated[Suspendable, typer.Argument(help="The kind of thing that is suspended.")]
SuspendedName = Annotated[str, typer.Argument(help="The API's name, the operation's id or the agent's name.")]
Decider = Annotated[str, typer.Option(envvar="ROUTER_ACTOR", help="Your name, for the audit log.")]


@approvals.command("list")
def list_approvals(
    context: typer.Context,
    state: Annotated[ApprovalState, typer.Option(help="Only those in this state.")] = "pending",
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most approvals to list.")] = 200,
    as_json: Json = False,
) -> None:
    """List approvals, newest first."""
    found = open_router(context).approvals.list(state, limit=limit)
    rows = ((held.id, held.agent, held.user, held.operation, f"{held.expires_at:%F %T}", _why(held)) for held in found)
    columns = ["ID", "AGENT", "FOR", "OPERATION", "EXPIRES (UTC)", "WHY"]
    echo_list(found, columns, rows, as_json, empty=f"No approvals are {state}.")


@approvals.command()
def show(context: typer.Context, approval_id: Id, actor: Actor = None, as_json: Json = False) -> None:
    """Show a call's exact arguments. Reading them is recorded."""
    approval = open_router(context).approvals.show(approval_id, actor=actor)
    _echo_approval(approval, as_json)
    if approval.request and not as_json:
        echo_json(approval.request)


@approvals.command()
def approve(
    context: typer.Context,
    approval_id: Id,
    actor: Decider,
    reason: OptionalReason = None,
    roles: ApproverRoles = None,
    attributes: ApproverAttributes = None,
    as_json: Json = False,
) -> None:
    """Let the call be made, once. Policy may need more people."""
    decide = open_router(context).approvals.approve
    _echo_approval(decide(approval_id, actor=actor, reason=reason, **approver_options(roles, attributes)), as_json)


@approvals.command()
def reject(
    context: typer.Context,
    approval_id: Id,
    actor: Decider,
    reason: Reason,
    roles: ApproverRoles = None,
    attributes: ApproverAttributes = None,
    as_json: Json = False,
) -> None:
    """Refuse the call, or withdraw an approval that is not used yet."""
    decide = open_router(context).approvals.reject
    _echo_approval(decide(approval_id, actor=actor, reason=reason, **approver_options(roles, attributes)), as_json)


@approvals.command()
def status(
    context: typer.Context, approval_id: Id, agent: Agent = "cli", user: User = None, as_json: Json = False
) -> None:
    """Say how an approval stands, as the caller that asked."""
    found = open_router(context).toolbox(make_caller(agent, user, None, None)).approval_status(approval_id)
    if as_json:
        echo_json(found)
        return
    needed = f" It needs {found.still_needed} more." if found.state == "pending" and found.still_needed else ""
    echo(f"{found.id} is {found.state}{f': {found.reason}' if found.reason else '.'}{needed}")


def confirm(
    context: typer.Context,
    confirmation_id: Annotated[str, typer.Argument(help="As `router ask --writes confirm` gave it.")],
    reject: Annotated[bool, typer.Option("--reject", help="Drop the write instead.")] = False,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Send a write that waits for confirmation, as the caller that asked."""
    tools = open_router(context).toolbox(make_caller(agent, user, roles, attributes))
    if reject:
        tools.reject(confirmation_id)
        echo("Rejected. Nothing was sent.", err=True)
    else:
        echo_result(tools.confirm(confirmation_id), as_json)


def resume(
    context: typer.Context,
    approval_id: Annotated[str, typer.Argument(metavar="ID", help="The id of an approval or of a workflow's run.")],
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Make a call that was approved, or carry on a workflow's run, as the caller that asked."""
    result = open_router(context).toolbox(make_caller(agent, user, roles, attributes)).resume(approval_id)
    echo_result(result, as_json)


def _why(approval: Approval) -> str:
    rejected = "; a call like this was rejected before" if approval.rejected_before else ""
    is_partly_approved = approval.state == "pending" and approval.still_needed
    return approval.why + rejected + (f"; it needs {approval.still_needed} more" if is_partly_approved else "")


def _echo_approval(approval: Approval, as_json: bool) -> None:
    if as_json:
        echo_json(approval)
        return
    who = f"{approval.agent} for {approval.user}" if approval.user else approval.agent
    echo(f"{approval.id} is {approval.state}: {approval.operation} (version {approval.version}), requested by {who}.")
    echo(f"Why: {approval.why}.")
    if approval.request:
        echo(f"Amount: {approval.amount or 'none could be read'}")
    texts = {
        "Payee": approval.payee,
        "The user asked": approval.question,
        "The agent says (unchecked)": approval.intent,
    }
    for label, text in texts.items():
        if text:
            # Quoted, so that it cannot pass for a line of the router's own.
            echo(f"{label}: {exactjson.text(text)}")
    echo_consents(approval)
    for earlier in approval.rejected_before:
        echo(f"{earlier.decided_by} rejected a call like this before ({earlier.id}): {earlier.reason}")
    if approval.decided_by:
        echo(f"Decided by {approval.decided_by}" + (f": {approval.reason}" if approval.reason else "."))
    if approval.state in ("pending", "approved"):
        echo(f"It expires at {approval.expires_at:%F %T} UTC.")
    if approval.state == "approved":
        echo(f"The caller that asked makes the call with `resume`, or `router resume {approval.id}`.")


@suspensions.command()
def add(context: typer.Context, kind: SuspendedKind, name: SuspendedName, reason: Reason, actor: Actor = None) -> None:
    """Suspend an API, an operation or an agent, in every process."""
    open_router(context).suspensions.add(kind, name, reason=reason, actor=actor)
    echo(f"The {kind} {name} is suspended.", err=True)


@suspensions.command()
def lift(context: typer.Context, kind: SuspendedKind, name: SuspendedName, actor: Actor = None) -> None:
    """End a suspension."""
    open_router(context).suspensions.lift(kind, name, actor=actor)
    echo(f"The {kind} {name} is no longer suspended.", err=True)


@suspensions.command("list")
def list_suspensions(context: typer.Context, as_json: Json = False) -> None:
    """List what is suspended."""
    found = open_router(context).suspensions.list()
    rows = (
        (suspension.kind, suspension.name, f"{suspension.created_at:%F %T}", suspension.actor, suspension.reason)
        for suspension in found
    )
    echo_list(found, ["KIND", "NAME", "SINCE (UTC)", "BY", "REASON"], rows, as_json)

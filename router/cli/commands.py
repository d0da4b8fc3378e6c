"""The table of commands: what `router --help` says of each, and where its code is."""

from typing import NamedTuple


class Command(NamedTuple):
    """A command, or a group of commands, as it is known before its module is loaded."""

    name: str
    code: str
    """`MODULE.NAME` in this package: a function or a Typer. Several Typers, with spaces between, make one group."""
    summary: str


PANELS = {
    "Try it": [
        Command("demo", "serve.demo", "See the router work against simulated providers."),
        Command("mock", "mock.mock", "Answer as a spec's provider would."),
    ],
    "Use the catalog": [
        Command("find", "tools.find", "List the operations that fit an intent, and why."),
        Command("browse", "tools.browse", "List the domains, APIs or operations that a caller sees."),
        Command("describe", "tools.describe", "Show how to call an operation or capability."),
        Command("call", "tools.call", "Call an operation, or a capability with fallback."),
        Command("resume", "controls.resume", "Make an approved call, or carry on a workflow's run."),
        Command("plan", "plans.plan", "Plan the calls that lead to what is wanted, and run them."),
        Command("ask", "tools.ask", "Have the agent answer a question."),
        Command("chat", "chat.chat", "Hold a conversation with the agent."),
        Command("confirm", "controls.confirm", "Send a write that waits for confirmation."),
    ],
    "Keep the catalog": [
        Command("onboard", "catalog.onboard", "Add or update APIs."),
        Command("import-inventory", "catalog.import_inventory", "Write a manifest for each API of an inventory."),
        Command("lint", "catalog.lint", "Suggest improvements to a spec or manifest."),
        Command("diff", "catalog.diff", "Compare two versions of an API, and show what breaks."),
        Command("apply", "review.apply", "Make the catalog match a folder, in one revision."),
        Command("sync", "review.sync", "Read every source again."),
        Command("schedule", "review.schedule", "Sync each source on its schedule, until stopped."),
        Command("apis", "catalog.apis", "List the APIs."),
        Command("estate", "estate.estate", "Report duplicate, unused and ownerless APIs, and other risks."),
        Command("manifest", "catalog.manifest", "Print an API's manifest in force."),
        Command("pack-workflows", "catalog.pack_workflows", "Onboard the workflows of the standard an API follows."),
        Command("versions", "review.versions", "List an API's versions."),
        Command("operations", "catalog.operations", "List the operations."),
        Command("sparql", "catalog.sparql", "Query the graph."),
        Command("export", "catalog.export", "Write the whole graph."),
        Command("catalog-file", "catalog_file.app", "Look into an exported .rete file, at a path or URL."),
        Command("review", "review.app", "Decide changes to the catalog, roll back, and retire."),
    ],
    "Improve search": [
        Command("embed", "catalog.embed", "Compute the missing vectors."),
        Command("enrich", "notes.enrich", "Have the language model write glosses and suggest concepts."),
        Command("eval", "notes.evaluate", "Score find on your own labelled intents."),
        Command("notes", "notes.app", "Write and review the notes that help find."),
    ],
    "Govern": [
        Command("policy", "policy.app", "Load and try out the Cedar rules."),
        Command("limits", "limits.app", "Load and show the rate limits, budgets and totals."),
        Command("approvals", "controls.approvals", "Decide the calls that wait for a person."),
        Command("suspensions", "controls.suspensions", "Stop an API, an operation or an agent at once."),
        Command("workflows", "workflows.app", "Look after workflows and their runs."),
        Command("events", "events.app", "Look after the delivery of events."),
        Command("audit", "audit.app audit_upkeep.app audit_keys.app", "Query and verify the audit log."),
    ],
    "Serve": [
        Command("serve", "serve.serve", "Serve REST, MCP, SPARQL and the console."),
        Command("mcp", "serve.mcp", "Serve the agent's tools on standard input and output."),
        Command("mcp-bundle", "desktop.mcp_bundle", "Build a bundle that a desktop MCP client installs."),
        Command("keys", "serve.keys", "Issue and revoke the server's API keys."),
        Command("doctor", "serve.doctor", "Check the deployment, and say how to mend each fault."),
        Command("db", "serve.db", "Maintain the database."),
    ],
}

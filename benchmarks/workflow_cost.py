"""Time a workflow against the same calls made one by one, on loopback. Exits with 1 if it adds over 20%."""

import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from uuid import uuid4

import quick_provider

from router import Caller, Router

LIMIT = 1.2
RUNS = 300
SHAPES = {
    "two reads": ["quote"] * 2,
    "four reads": ["quote"] * 4,
    "a payment's shape (write, read, read, write)": ["order", "quote", "quote", "order"],
}


def arazzo():
    """Each step has a criterion and an output, and takes a value from the step before."""
    workflows = []
    for number, operations in enumerate(SHAPES.values()):
        steps = [
            {
                "stepId": f"s{at}",
                "operationId": operation,
                "parameters": [
                    {
                        "name": "symbol",
                        "in": "query",
                        "value": f"$steps.s{at - 1}.outputs.t" if at else "$inputs.symbol",
                    }
                ],
                "successCriteria": [{"condition": "$statusCode == 200 && $response.body#/c > 0"}],
                "outputs": {"t": "$response.body#/t"},
            }
            for at, operation in enumerate(operations)
        ]
        inputs = {"type": "object", "properties": {"symbol": {"type": "string"}}}
        outputs = {"t": f"$steps.{steps[-1]['stepId']}.outputs.t"}
        workflows.append({"workflowId": f"w{number}", "inputs": inputs, "steps": steps, "outputs": outputs})
    sources = [{"name": "quotes", "url": "spec.json", "type": "openapi"}]
    info = {"title": "Benchmark", "version": "1"}
    return {"arazzo": "1.0.1", "info": info, "sourceDescriptions": sources, "workflows": workflows}


def onboard(router, folder, origin):
    spec = quick_provider.spec(origin)
    spec["paths"]["/order"] = {"post": spec["paths"]["/quote"]["get"] | {"operationId": "order"}}
    manifest = {"name": "quotes", "spec": "spec.json", "credential": "file:key"}
    (folder / "key").write_text("the-benchmark-key")
    for name, content in {"spec": spec, "quotes": manifest, "flows": arazzo()}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    router.onboard(folder / "quotes.json")
    router.onboard(folder / "flows.json", name="flows")


def one_by_one(tools, operations):
    """A program that must not pay twice gives each write a key, as the workflow does."""
    symbol = "ACME"
    for operation in operations:
        key = uuid4().hex if operation == "order" else None
        symbol = str(tools.call_api(f"quotes/{operation}", {"symbol": symbol}, idempotency_key=key).data["t"])
    return symbol


def as_workflow(tools, number, operations):
    key = uuid4().hex if "order" in operations else None
    return str(tools.call_api(f"flows/w{number}", {"symbol": "ACME"}, idempotency_key=key).data["t"])


def medians(*works):
    """Time them alternately, so that a change in the machine's load falls on each alike."""
    times = [[] for _ in works]
    for _ in range(RUNS):
        for work, taken in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            taken.append((time.perf_counter() - started) * 1000)
    return map(statistics.median, times)


def main():
    missed = False
    with (
        tempfile.TemporaryDirectory() as name,
        quick_provider.running() as origin,
        Router.open(f"{name}/home") as router,
    ):
        onboard(router, Path(name), origin)
        tools = router.toolbox(Caller(agent="benchmark"))
        for number, (label, operations) in enumerate(SHAPES.items()):
            direct, workflow = partial(one_by_one, tools, operations), partial(as_workflow, tools, number, operations)
            assert direct() == workflow()
            calls, whole = medians(direct, workflow)
            missed |= whole > LIMIT * calls
            print(f"{label}: the calls {calls:.1f} ms, the workflow {whole:.1f} ms ({whole / calls - 1:+.0%})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

import copy
import json
import random
import re
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from router.arazzo import Context, call_of, is_met, workflow_in
from tests.support.bank import operation, parameter, refused, spec


def taking(name, media_type, schema):
    return operation(name) | {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


FIELDS = {"account": {"type": "string"}, "amount": {"type": "number"}, "lines": {"type": "array"}}
PAYMENT = {"type": "object", "properties": FIELDS, "additionalProperties": False}
API = {
    "/accounts/{id}": {"get": operation("getBalance", parameter("id", "path"), parameter("days", kind="integer"))},
    "/payments": {"post": taking("createPayment", "application/json", PAYMENT)},
    "/form": {"post": taking("form", "application/x-www-form-urlencoded", {"type": "object"})},
    "/xml": {"post": taking("xml", "application/xml", {"type": "object"})},
}
GUIDE = Path(__file__).parents[2] / "docs/guides/developer/first-workflow.md"
FLOW = re.search(r"^(arazzo: .*?)```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)[1]


def flow(*steps, **more):
    inputs = {"type": "object", "properties": {"a": {}, "b": {}}}
    return {"workflowId": "w", "inputs": inputs, "steps": list(steps), **more}


def document(*workflows, sources=({"name": "bank", "url": "https://bank.invalid/spec"},), **more):
    return {"arazzo": "1.1.0", "sourceDescriptions": list(sources), "workflows": list(workflows), **more}


def read(name="s", **more):
    parameters = [{"name": "id", "in": "path", "value": "$inputs.a"}]
    return {"stepId": name, "operationId": "getBalance", "parameters": parameters, **more}


def onboard(bank, written, name="flows"):
    return bank.router.onboard(bank.write(f"{name}.arazzo.yaml", written), name=name).apis[0]


def compiled(bank, name="flows/w"):
    return bank.router._services.catalog.current().entry(name).workflow


@pytest.fixture
def api(bank):
    return bank.add("bank", API)


@pytest.mark.slow
def test_a_workflow_becomes_an_operation_with_its_inputs_as_arguments(bank, api, cli):
    assert cli("onboard", bank.write("payments.arazzo.yaml", FLOW), "--name", "flows")[0] == 0

    assert [(op.id, op.effect) for op in bank.router.operations("flows")] == [("flows/pay-if-funded", "write")]
    assert compiled(bank, "flows/pay-if-funded").uses == ("bank/createPayment", "bank/getBalance")
    with refused("invalid_arguments", "amount"):
        bank.tools.call_api("flows/pay-if-funded", {"account": "a1", "amount": "much"})
    assert not onboard(bank, b"\xef\xbb\xbf" + FLOW.replace("\n", "\r\n").encode()).changed
    assert not onboard(bank, json.dumps(yaml.safe_load(FLOW), indent="\t")).changed
    assert not api.requests


def test_every_problem_is_reported_at_once_with_its_line(bank, api):
    slips = {
        "name: id,": ("name: idd,", "has no path parameter 'idd'. Did you mean 'id'?"),
        ">= $inputs.amount": (">= __import__('os')", "`__import__` is not a value"),
        "createPayment": ("createPaymnt", "Did you mean 'createPayment'?"),
        "$steps.pay.": ("$steps.paid.", "there is no step 'paid'"),
    }
    text = FLOW
    for right, (wrong, _) in slips.items():
        text = text.replace(right, wrong)
    with refused("invalid_spec") as caught:
        onboard(bank, text)

    for said, (wrong, words) in zip(caught.value.message.splitlines(), slips.values(), strict=True):
        assert f"line {text[: text.index(wrong)].count(chr(10)) + 1}: " in said
        assert words in said
    assert [found.name for found in bank.router.apis()] == ["bank"]


def test_what_cannot_run_is_refused(bank, api):
    pay = {"stepId": "p", "operationId": "createPayment"}
    cases = {
        "Did you mean 'successCriteria'": flow(read(successCriterias=[])),
        "and not xpath": flow(read(successCriteria=[{"condition": "/a", "type": "xpath", "context": "$url"}])),
        "not a regular expression": flow(
            read(successCriteria=[{"condition": "(", "type": "regex", "context": "$url"}])
        ),
        "RFC 9535": flow(read(successCriteria=[{"condition": "$.a[", "type": "jsonpath", "context": "$url"}])),
        "has no step 'far'": flow(read(onSuccess=[{"name": "n", "type": "goto", "stepId": "far"}])),
        "`retryLimit` must be": flow(read(onFailure=[{"name": "n", "type": "retry", "retryLimit": 10**9}])),
        "needs 'id'": flow(read(parameters=[])),
        "needs a request body": flow(pay),
        "has no field 'amont'": flow(pay | {"requestBody": {"payload": {"amont": 1}}}),
        "is not JSON": flow(pay | {"requestBody": {"payload": '{"amount": '}}),
        "no call to read": flow(pay | {"requestBody": {"payload": "$response.body"}}),
        "needs braces": flow(read(outputs={"o": "Bearer $inputs.a"})),
        "has no input 'c'": flow(read(outputs={"o": "$inputs.c"})),
        "cannot have run": flow(read(outputs={"o": "$steps.t.outputs.o"}), read("t", outputs={"o": "$url"})),
        "depend on each other": flow(read(dependsOn=["t"]), read("t", dependsOn=["s"])),
        "Two steps": flow(read(), read()),
        "cycle: w > w": flow({"stepId": "s", "workflowId": "w"}),
        "`components.parameters`": flow(read(parameters=[{"reference": "$components.parameters.id"}])),
        "No step of this workflow takes": flow(read(), parameters=[{"name": "x", "in": "query", "value": 1}]),
        "no other place is read": flow(read(), inputs={"$ref": "other.yaml#/a"}),
        "no operation 'bank/nothing'": {"workflowId": "w", "x-python": "1", "x-operations": ["bank/nothing"]},
        "not valid Python": {"workflowId": "w", "x-python": "def", "x-operations": []},
    }
    for words, workflow in cases.items():
        with refused("invalid_spec", words, "line "):
            onboard(bank, document(workflow))
    with refused("invalid_spec", "is asyncapi"):
        source = {"name": "bank", "type": "asyncapi"}
        onboard(bank, document(flow(read(operationId="$sourceDescriptions.bank.x")), sources=[source]))
    chain = [flow({"stepId": "s", "workflowId": f"w{n + 1}"}, workflowId=f"w{n}") for n in range(8)]
    for order in (1, -1):
        with refused("invalid_spec", "more than 8 deep"):
            onboard(bank, document(*[*chain, flow(read(), workflowId="w8")][::order]))


def test_values_stay_values_in_every_kind_of_payload(bank, api):
    def sending(name, payload, **more):
        return {"stepId": f"s{len(payload)}", "operationId": name, "requestBody": {"payload": payload, **more}}

    replacements = [
        {"target": "/account", "value": "$inputs.absent"},
        {"target": "/lines/-", "value": "$inputs.a"},
        {"target": "$.lines[?@.n == 1].n", "value": "$inputs.b"},
    ]
    steps = [
        sending("createPayment", '{"account": "{$inputs.b}", "amount": "{$inputs.b}", "lines": [{$inputs.a}]}'),
        sending("form", "a={$inputs.a}&fixed=x%20y"),
        sending("xml", "<a>{$inputs.a}</a>"),
        sending("createPayment", {"account": "placeholder", "lines": [{"n": 1}]}, replacements=replacements),
    ]
    onboard(bank, document(flow(*steps, inputs={"properties": {"a": {}, "b": {}, "absent": {}}})))
    text, amount = '", "x": <&b={$inputs.b}', Decimal("0.10")

    assert [call_of(step, Context(inputs={"a": text, "b": amount}))[1]["body"] for step in compiled(bank).steps] == [
        {"account": "0.10", "amount": amount, "lines": [text]},
        {"a": text, "fixed": "x y"},
        "<a>&quot;, &quot;x&quot;: &lt;&amp;b={$inputs.b}</a>",
        {"lines": [{"n": amount}, text]},
    ]


def test_components_and_a_workflows_own_parts_are_merged_into_its_steps(bank, api):
    components = {
        "parameters": {"days": {"name": "days", "in": "query", "value": 1}},
        "failureActions": {"again": {"name": "again", "type": "retry", "retryAfter": 0.5, "retryLimit": 3}},
    }
    by_path = {"stepId": "t", "operationPath": "{$sourceDescriptions.bank.url}#/paths/~1accounts~1{id}/get"}
    parameters = [
        {"reference": "$components.parameters.days", "value": "30"},
        {"name": "id", "in": "path", "value": 7},
        {"name": "Authorization", "in": "header", "value": "Bearer {$inputs.b}"},
    ]
    actions = [{"reference": "$components.failureActions.again"}]
    first = read(onFailure=[{"name": "again", "type": "end"}], dependsOn="t")
    written = flow(first, by_path, parameters=parameters, failureActions=actions)
    report = onboard(bank, document(written, components=components))

    steps = compiled(bank).steps
    assert [call_of(step, Context(inputs={"a": "a1", "b": "secret"})) for step in steps] == [
        ("bank/getBalance", {"days": 30, "id": "7"}),
        ("bank/getBalance", {"days": 30, "id": "a1"}),
    ]
    assert [[(a.type, a.retry_after) for a in step.on_failure] for step in steps] == [[("retry", 0.5)], [("end", 0)]]
    assert ["'Authorization' is left out" in warning for warning in report.warnings] == [True]
    assert bank.router.operations("flows")[0].effect == "read"


def test_the_short_forms_of_published_files_are_read(bank, api):
    criteria = [{"context": "$response.body", "condition": "$.funded == true", "type": "jsonpath"}]
    by_path = read("t", operationId=None, operationPath="$sourceDescriptions.bank#/paths/~1accounts~1{id}")
    first = read(operationId="bank.getBalance", successCriteria=criteria, outputs={"o": "$response.body.a[0]"})
    onboard(bank, document(flow(first, by_path, outputs={"o": "$steps.s.o"})))

    steps = compiled(bank).steps
    assert [step.operation for step in steps] == ["bank/getBalance"] * 2
    assert [is_met(steps[0].criteria[0], Context(body={"funded": v})) for v in (True, False)] == [True, False]


def test_a_cycle_through_another_file_is_refused(bank, api):
    def calling(other):
        step = {"stepId": "s", "workflowId": f"$sourceDescriptions.{other}.workflows.w"}
        return document(flow(step), sources=[{"name": other, "type": "arazzo"}])

    onboard(bank, document(flow(read())), "inner")
    onboard(bank, calling("inner"), "outer")

    assert compiled(bank, "outer/w").uses == ("bank/getBalance", "inner/w")
    with refused("invalid_spec", "inner/w would call itself"):
        onboard(bank, calling("outer"), "inner")


def test_a_source_is_matched_and_never_fetched(bank):
    provider = bank.add("core", API)
    file = bank.write("flows.yaml", FLOW.replace("./bank.yaml", f"{provider.origin}/spec"))
    with refused("invalid_spec", "line 4", "no API named 'bank'", "sources: {bank: API}"):
        bank.router.onboard(file)
    manifest = {"name": "flows", "spec": "flows.yaml", "sources": {"bank": "core"}, "effect": "read"}
    bank.router.onboard(bank.write("manifest.yaml", manifest))

    assert compiled(bank, "flows/pay-if-funded").uses == ("core/createPayment", "core/getBalance")
    assert bank.router.operations("flows")[0].effect == "write"
    assert not provider.requests


@pytest.mark.parametrize("how", ["onboard", "apply"])
def test_a_folder_loads_workflows_after_what_they_call(bank, how):
    outer = flow({"stepId": "s", "workflowId": "$sourceDescriptions.inner.w"})
    bank.write("apis/_defaults.yaml", {"credential": "env:UNSET", "infer": True, "owner": "payments"})
    bank.write("apis/a.yaml", document(outer, sources=[{"name": "inner", "url": "b.yaml", "type": "arazzo"}]))
    bank.write("apis/b.yaml", document(flow(read()), sources=[{"name": "x", "url": "https://x.invalid/c.json"}]))
    bank.write("apis/c.json", spec(API))
    getattr(bank.router, how)(bank.folder / "apis")

    assert compiled(bank, "a/w").uses == ("b/w", "c/getBalance")
    assert bank.router.manifest("a").keys() == {"name", "spec", "owner"}
    if how == "onboard":
        assert {source.status for source in bank.router.sync().sources} == {"unchanged"}
    (bank.folder / "apis/c.json").unlink()
    with refused("invalid_spec", "no API named 'x'"):
        bank.router.apply(bank.folder / "apis", check=True)


@pytest.mark.slow
def test_a_folder_is_linted_against_its_own_apis(bank):
    bank.write("apis/a.yaml", document(flow(read()), components={"inputs": {"i": {}}}))
    bank.write("apis/bank.json", spec(API))
    found = bank.router.lint(bank.folder / "apis")

    assert [api.name for api in found.apis] == ["a", "bank"]
    assert {finding.by for finding in found.apis[0].findings} == {"shacl"}


def test_a_sync_checks_an_unchanged_file_against_todays_apis(bank, api):
    onboard(bank, FLOW)
    bank.add("bank", {"/accounts/{id}": API["/accounts/{id}"]})

    [synced] = bank.router.sync("flows").sources
    assert synced.status == "failed"
    assert "no operation 'createPayment'" in synced.message


def test_a_spec_cannot_bring_a_workflow_that_was_never_checked(bank):
    extension = {"x-router-workflow": {"id": "w", "code": "1"}}
    assert workflow_in(extension)
    with refused("invalid_spec", "only the router writes"):
        bank.add("bank", {"/w": {"post": operation("w", **extension)}})


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
def test_a_damaged_file_is_refused_with_a_line(bank, api):
    chance, whole = random.Random(1), yaml.safe_load(FLOW)
    actions = [{"name": "n", "type": "retry", "workflowId": "pay-if-funded"}, {"reference": "$components.x.y"}]
    replacing = {"payload": "{}", "replacements": [{"target": "/a", "value": "$components.parameters.p"}]}
    pay = {"stepId": "p", "operationId": "createPayment", "requestBody": replacing, "dependsOn": ["s"]}
    whole["workflows"].append(flow(read(onFailure=actions), pay, dependsOn=["pay-if-funded"]))
    whole["components"] = {"parameters": {"p": {"name": "p", "value": 1}}, "inputs": {"i": {"type": "string"}}}
    selector = {"context": "$inputs", "selector": 1, "type": None}
    odd = [None, 1, -1.5, True, "", "$", "$steps", "{$inputs}", [], [[]], [None], {}, {"$ref": 1}, selector]
    for _ in range(60):
        damaged = copy.deepcopy(whole)
        holder, key = chance.choice(list(places(damaged)))
        holder[key] = chance.choice(odd)
        # One fault is always there, so that the whole file is read and nothing is stored.
        with refused("invalid_spec", "line "):
            onboard(bank, damaged | {"unknown": 1})

"""A step that expects a redirect, as one does that sends the customer to sign in."""

from tests.support.bank import operation, refused
from tests.support.provider import reply


def test_only_a_step_that_expects_a_redirect_gives_out_its_location(bank):
    location = f"{bank.provider('app').origin}/back?code=one-time-code"
    provider = bank.add("bank", {"/authorise": {"get": operation("authorise")}})
    provider.answers(reply({"to": location}, 302, {"Location": location}))
    step = {"stepId": "go", "operationId": "authorise"}
    expecting = step | {"successCriteria": [{"condition": "$statusCode == 302"}]}
    expecting["outputs"] = {"header": "$response.header.Location", "body": "$response.body#/to"}
    outputs = {name: f"$steps.go.outputs.{name}" for name in ("header", "body")}
    document = {
        "arazzo": "1.0.1",
        "info": {"title": "Signing in", "version": "1"},
        "sourceDescriptions": [{"name": "bank", "url": "bank", "type": "openapi"}],
        "workflows": [
            {"workflowId": "expecting", "steps": [expecting], "outputs": outputs},
            {"workflowId": "surprised", "steps": [step]},
        ],
    }
    bank.router.onboard(bank.write("flows.json", document), name="flows")

    assert bank.tools.call_api("flows/expecting", {}).data == {"header": location, "body": location}
    with refused("upstream_failed", "302") as failed:
        bank.tools.call_api("flows/surprised", {})

    assert "one-time-code" not in str(failed.value.to_dict())
    assert bank.provider("app").requests == []

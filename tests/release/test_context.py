"""An agent reads under 4,000 tokens before its first call, however large and wordy the catalog is."""

import json
from uuid import UUID

import pytest

from router.adapters import Dispatcher
from router.exact.trimming import estimate_tokens
from router.server import mcp_tools
from tests.support.bank import Bank, operation, parameter, spec
from tests.support.models import ScriptedModel

# SmolLM2's tokenizer gives 3.7 for the prompt and 3.9 for the tool definitions. Replies are denser, and estimated.
PROSE_CHARS_PER_TOKEN = 3.7
NEEDS = ["list payments", "account balance", "payment consent"]
PROSE = {
    "english": "Lists the payments and the balance of an account under a consent. " * 40,
    "ids": " ".join(str(UUID(int=7**power % 2**128)) for power in range(50, 110)),
    "japanese": "口座の残高と支払いの一覧を返します。" * 100,
}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("wordy"))
    for name, prose in PROSE.items():
        arguments = [parameter(f"filter{index}") | {"description": prose} for index in range(40)]
        paths = {"/all": {"get": operation("largest", *arguments, description=prose)}}
        for index in range(25):
            summary = f"{NEEDS[index % 3]} {index} {prose[:300]}"
            paths[f"/payments/{name}{index}"] = {"get": operation(f"listPayments{name}{index}", summary=summary)}
        bank.add(name, spec(paths))
    yield bank.tools
    bank.close()


@pytest.mark.parametrize("api", PROSE)
def test_over_mcp(tools, api):
    listed = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in mcp_tools.listed()]
    fixed = mcp_tools.INSTRUCTIONS + json.dumps(listed, separators=(",", ":"))
    found = Dispatcher(tools).call("find_tools", {"needs": NEEDS, "limit": 200}).text
    described = Dispatcher(tools).call("describe_tool", {"name": f"{api}/largest"}).text

    assert json.loads(found)["candidates"][0]["why"] and "left out" in json.loads(found)["more"]
    assert "filter0" in described
    assert len(fixed) / PROSE_CHARS_PER_TOKEN + estimate_tokens(found) + estimate_tokens(described) < 4000


def test_in_the_code_agent(tools):
    model = ScriptedModel(f"print(find_tools({NEEDS}, 200))", "print(describe_tool('ids/largest'))", "final_answer(1)")

    steps = tools.ask("What was paid?", model=model).steps

    first, _, last = model.prompts
    assert "candidates" in steps[0].output and "filter0" in steps[1].output
    replies = steps[0].output + steps[1].output
    assert last.startswith(first)
    assert (len(last) - len(replies)) / PROSE_CHARS_PER_TOKEN + estimate_tokens(replies) < 4000

"""Each framework's real agent loop, with a model that makes the calls listed in its prompt.

A loop takes the router and gives `async run(caller, *calls)`, which returns what the model was told.
Call ids recur from run to run, as some models' do. Frameworks are imported on use, to keep collection quick.
"""

import asyncio
import json

from router.adapters import Dispatcher, langchain_tools, pydantic_ai_toolset, smolagents_tools


def plain(router):
    async def run(caller, *calls):
        dispatcher = Dispatcher(router.toolbox(caller))
        return [(await dispatcher.acall(name, arguments)).text for name, arguments in calls]

    return run


def langchain_agent(source, pause=False, **options):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            left = json.loads(messages[0].content)[len(langchain_told(messages)) :]
            calls = [{"name": name, "args": json.loads(text), "id": f"call_{len(left)}"} for name, text in left[:1]]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])

    return create_agent(Scripted(), langchain_tools(source, pause_for_approval=pause), **options)


def langchain_told(messages):
    return [message.content for message in messages if message.type == "tool"]


def langchain(router):
    agent = langchain_agent(router.toolbox)

    async def run(caller, *calls):
        return langchain_told((await agent.ainvoke({"messages": json.dumps(calls)}, context=caller))["messages"])

    return run


def pydantic_agent(source, pause=False):
    from pydantic_ai import Agent, DeferredToolRequests
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def script(messages, info):
        parts = [part for message in messages for part in message.parts]
        told = [part.content for part in parts if part.part_kind == "tool-return"]
        left = json.loads(parts[0].content)[len(told) :]
        return ModelResponse([ToolCallPart(*left[0], tool_call_id="call_0") if left else TextPart(json.dumps(told))])

    toolset = pydantic_ai_toolset(source, pause_for_approval=pause)
    return Agent(FunctionModel(script), toolsets=[toolset], output_type=[str, DeferredToolRequests] if pause else str)


def pydantic_ai(router):
    agent = pydantic_agent(router.toolbox)

    async def run(caller, *calls):
        return json.loads((await agent.run(json.dumps(calls), deps=caller)).output)

    return run


def smolagents(router):
    from smolagents import ToolCallingAgent
    from smolagents.models import ChatMessage, ChatMessageToolCall, ChatMessageToolCallFunction, Model

    class Scripted(Model):
        def generate(self, messages, **options):
            name, arguments = next(self.calls, ("final_answer", '{"answer": "done"}'))
            function = ChatMessageToolCallFunction(name=name, arguments=arguments)
            call = ChatMessageToolCall(function=function, id="call_0", type="function")
            return ChatMessage(role="assistant", content="", tool_calls=[call])

    async def run(caller, *calls):
        model = Scripted()
        model.calls = iter(calls)
        agent = ToolCallingAgent(smolagents_tools(router.toolbox(caller)), model, verbosity_level=-1)
        await asyncio.to_thread(agent.run, "Go.")
        return [step.observations or str(step.error) for step in agent.memory.steps[1:-1]]

    return run

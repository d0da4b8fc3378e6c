"""A customer's assistant, with FastAPI and LangGraph. A payment that needs approval pauses its thread.

docs/guides/developer/embed.md explains it, and tests/adapters/test_example.py runs it with no model and no provider.
"""

from typing import Annotated
from uuid import UUID, uuid5

from fastapi import Body, Depends, FastAPI, HTTPException
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langgraph.types import Command

from router import Caller
from router.adapters import langchain_tools, system_prompt


@dynamic_prompt
async def prompt(request):
    return system_prompt("Answer in two sentences at most.", context=await request.runtime.context.prompt_context())


def create_app(router, model, checkpointer, signed_in):
    """`signed_in` is your own FastAPI dependency, which returns the request's Caller."""
    app = FastAPI()
    router_tools = langchain_tools(lambda tools: tools, pause_for_approval=True)
    agent = create_agent(model, router_tools, middleware=[prompt], checkpointer=checkpointer)

    async def own_thread(thread: UUID, caller: Annotated[Caller, Depends(signed_in)]):
        # The user is part of the id, so nobody can reach another's thread.
        run_id = str(uuid5(thread, caller.user))
        config = {"configurable": {"thread_id": run_id}}
        is_paused = bool((await agent.aget_state(config)).interrupts)
        return router.async_toolbox(caller, run_id=run_id), config, is_paused

    async def run(given, tools, config):
        state = await agent.ainvoke(given, config, context=tools)
        if pauses := state.get("__interrupt__"):
            return {"waiting_for": [approval for pause in pauses for approval in pause.value["approval_ids"]]}
        answer = await tools.unmask(str(state["messages"][-1].text))
        await tools.record_answer(answer)
        return {"answer": answer}

    @app.post("/threads/{thread}/messages")
    async def say(text: Annotated[str, Body(embed=True)], own: Annotated[tuple, Depends(own_thread)]):
        tools, config, is_paused = own
        if is_paused:
            raise HTTPException(409, "This thread waits for an approval. Resume it first.")
        await tools.record_question(text)
        return await run({"messages": text}, tools, config)

    @app.post("/threads/{thread}/resume")
    async def resume(own: Annotated[tuple, Depends(own_thread)]):
        tools, config, is_paused = own
        if not is_paused:
            raise HTTPException(409, "Nothing waits in this thread.")
        return await run(Command(resume=True), tools, config)

    return app

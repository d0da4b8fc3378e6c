"""What the model is told after each step: what its code printed, and the step that usually comes next."""

import json

from router.agent.sandbox import HostCall
from router.model.errors import UnknownOperation
from router.model.results import Step

NO_CODE = (
    "That turn had no code. Write Python between <code> and </code>. "
    "Get facts with the functions, and give the answer with final_answer."
)


def observation(step: Step, last_call: HostCall | None, *, repeated: bool) -> str:
    parts = [f"Observation:\n{step.output.rstrip()}"] if step.output.strip() else []
    if step.error:
        parts.append(f"Error:\n{step.error}")
    elif not parts:
        parts.append("The code printed nothing. Print what you need to see, or call final_answer.")
    if repeated:
        parts.append("You ran this very code in the last turn too. Do not run it again.")
    if last_call and (cue := _cue(last_call)):
        parts.append(cue)
    return "\n\n".join(parts)


def _cue(call: HostCall) -> str | None:
    """It holds nothing of a spec or a reply but an id, since the model takes it as the user's word."""
    if call.error:
        unknown = call.error == UnknownOperation.code
        return 'Do not guess names. Search first: print(find_tools(["what you need"])).' if unknown else None
    if call.name == "find_tools":
        if not call.result["confident"] or not call.result["candidates"]:
            return 'Probably no API serves this. Unless a candidate does, end with final_answer("No API serves this.").'
        best = call.result["candidates"][0]
        name = json.dumps(next(iter(best["capabilities"]), best["name"]))
        return f"Next, describe the candidate that fits the question, such as print(describe_tool({name}))."
    if call.name == "describe_tool":
        return 'Next, if it fits, call it with the question\'s values: print(call_api(name, arguments)["data"]).'
    if call.name in ("call_api", "execute", "resume"):
        return 'If that answers the question, end with final_answer("your answer, in words").'
    return None

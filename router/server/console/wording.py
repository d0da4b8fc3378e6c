"""The library's hints, reworded for someone who has a page in front of them and neither Python nor a terminal."""

import re

_PAGES = {
    "apis": "The Catalog lists the APIs.",
    "operations": "The Catalog lists the operations.",
    "describe": "The Catalog lists the providers of each capability.",
    "versions": "The API's page in the Catalog lists its versions.",
    "onboard": "Add it under Onboard.",
    "review list": "Review lists the proposals.",
    "approvals list": "Review lists the calls that wait.",
    "approvals show": "Show the exact arguments first.",
    "approvals approve": "Someone else can approve it under Review.",
    "audit list": "Find it under Audit.",
    "audit unsettled": "The page of unsettled calls lists them.",
    "audit verify": "An auditor can verify the log under Audit.",
    "sync --history": "Let it finish. Its report will be under Sync.",
    "keys create": "An operator can issue a key.",
}
"""By command, the sentence that takes the place of one that names it."""
_ARGUMENTS = {
    "reason=": "Write one in the Reason field.",
    "--reason": "Write one in the Reason field.",
    "to=": "Choose the version to go back to.",
    "want=": "Name what is wanted, such as PriceTick, and what is known, such as the ticker.",
    "Caller(": "Check the agent, the user, the roles and the attributes.",
    "roles=": "Check the roles and the attributes.",
    "user=": "Give one of a user, a value and a customer.",
    "tzinfo": "Give a date and a time.",
}
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z`])")
_COMMAND = re.compile(r"`router ([^`]+)`")
_ARGUMENT_OR_FLAG = re.compile(
    r"(?:\b(?:Pass|pass|Write|with|as|or) `?|\()[a-z_]+=|(?<![\w-])--[a-z]|\bCaller\(|tzinfo"
)


def for_the_console(hint: str) -> str:
    """Replace each sentence that names a Python argument, a flag, or a command whose work a page does."""
    sentences = dict.fromkeys(filter(None, map(_reworded, _SENTENCE_END.split(hint))))
    return " ".join(sentences) or ("Correct it and try again." if hint else "")


def _reworded(sentence: str) -> str:
    if command := _COMMAND.search(sentence):
        page = next((text for name, text in _PAGES.items() if f"{command[1]} ".startswith(f"{name} ")), None)
        # What no page does is still an operator's next step.
        return page or f"For an operator: {sentence}"
    if _ARGUMENT_OR_FLAG.search(sentence):
        return next(
            (text for name, text in _ARGUMENTS.items() if re.search(rf"(?<!\w){re.escape(name)}", sentence)), ""
        )
    return re.sub(r"^Pass ", "Give ", sentence)

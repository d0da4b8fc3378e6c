"""A language model that glosses whatever it is asked about."""

import json

from smolagents.models import ChatMessage, MessageRole, Model


def answer(operations, **said):
    entries = [{"id": one["id"], "gloss": f"Plainly: {one.get('summary')}", **said} for one in operations]
    return json.dumps({"operations": entries})


class Writer(Model):
    """Follows its script first: a reply, an exception, a function of the operations, or None for a good answer."""

    def __init__(self, *script, **said):
        super().__init__(model_id="writer-1")
        self._script, self._said = iter(script), said
        self.instructions, self.asked = [], []

    def generate(self, messages, **options):
        instructions, question = (message.content[0]["text"] for message in messages)
        operations = json.loads(question)["operations"]
        self.instructions.append(instructions)
        self.asked.append([one["id"] for one in operations])
        entry = next(self._script, None)
        if isinstance(entry, BaseException):
            raise entry
        text = answer(operations, **self._said) if entry is None else entry(operations) if callable(entry) else entry
        return ChatMessage(role=MessageRole.ASSISTANT, content=text)

"""Keeps a run's replies in memory while the host holds its answer, since the audit log has only their digests."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Unpack

from router.model.caller import Caller
from router.model.options import CallOptions
from router.model.results import Answer, CallResult
from router.model.runs import RunScope

ANSWERS_KEPT = 32
REPLY_OPTIONS = ("select", "issuer", "continue_from")


@dataclass(frozen=True)
class Exchange:
    """One successful call, with tokens where the model had them."""

    name: str
    arguments: Mapping[str, Any]
    options: Mapping[str, Any]
    result: CallResult


@dataclass(kw_only=True)
class Transcript:
    """What a run was asked, and what it was told."""

    question: str
    caller: Caller
    run: RunScope
    started_at: datetime
    uuid_seed: str = ""
    answer: Any = None
    """With real values, and not yet converted to an `answer_type`."""
    exchanges: list[Exchange] = field(default_factory=list)
    is_whole: bool = True
    """False if the run also got replies from a plan or an approved call."""


def reply_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of a call that decide what its reply holds."""
    return {name: options[name] for name in REPLY_OPTIONS if options.get(name) is not None}


class TranscribingTools:
    """A model's toolbox, which adds each reply to a transcript."""

    def __init__(self, tools: Any, transcript: Transcript) -> None:
        self._tools = tools
        self._transcript = transcript

    def __getattr__(self, name: str) -> Any:
        if name in ("execute", "resume"):
            self._transcript.is_whole = False
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        result: CallResult = self._tools.call_api(name, arguments, **options)
        self._transcript.exchanges.append(Exchange(name, arguments or {}, reply_options(options), result))
        return result


class TranscribingRecorder:
    """A run's recorder, which also notes the seed and the answer in its transcript."""

    def __init__(self, recorder: Any, transcript: Transcript) -> None:
        self.failed = recorder.failed
        self._recorder = recorder
        self._transcript = transcript

    def asked(self, model: str | None, question: str) -> str | None:
        seed: str | None = self._recorder.asked(model, question)
        self._transcript.uuid_seed = seed or ""
        return seed

    def answered(self, model: str | None, answer: Answer) -> None:
        self._recorder.answered(model, answer)
        self._transcript.answer = answer.answer


class Transcripts:
    """The transcripts of the latest answers. Each is dropped as soon as nothing refers to its answer."""

    def __init__(self) -> None:
        # Each use is one atomic operation on the dict. A lock could deadlock, since collection may run at any point.
        self._kept: dict[int, Transcript] = {}

    def keep(self, answer: Answer, transcript: Transcript) -> None:
        self._kept[id(answer)] = transcript
        weakref.finalize(answer, self._kept.pop, id(answer), None)
        for key in list(self._kept.copy())[:-ANSWERS_KEPT]:
            self._kept.pop(key, None)

    def of(self, answer: Answer) -> Transcript | None:
        return self._kept.get(id(answer))

    def close(self) -> None:
        self._kept.clear()

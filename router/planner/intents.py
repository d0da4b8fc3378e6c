"""From an intent to a goal, with no model. Every word must be accounted for, so that nothing is guessed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from router.meaning import words
from router.meaning.linker import Linker, Mention, linker_for
from router.model.errors import InvalidArguments, NoPlan
from router.model.vocabulary import Capability, CapabilityField
from router.planner.actions import graph_of
from router.policy import CallerAccess

Goal = tuple[list[str], dict[str, str | list[str]]]

_LONGEST_INTENT = 1000
_HINT = (
    'Name data and a code, as in "latest price and news for AAPL"; or use `router plan`; '
    "or name a model under [agent] in router.toml."
)
# Narrower than search's stop words: `was`, `before`, `not` and `why` change what is asked.
_FILLER_TEXT = """a an the and also plus both of for on about to from is are what me us i we you can could would like
    please want need show get give tell fetch find look up check see list latest current recent now company stock"""
_FILLER = frozenset(_FILLER_TEXT.split())
_QUANTIFIERS = frozenset(["all", "each", "every"])
_QUOTED = re.compile(r"""(?<!\w)(?:["\u201c]([^"\u201d]+)["\u201d]|'(.+?)')(?!\w)""")


@dataclass(frozen=True)
class _IntentValue:
    text: str
    type: str | None
    """None for a name in quotes, which a lookup takes."""
    follows: str
    """The token before it, in lower case."""


_Bindings = dict[str, list[_IntentValue]]
"""By `STEP.ARGUMENT`. Each value gives a call."""


def recognise(access: CallerAccess, intent: str) -> Goal:
    """Return the read-only capabilities that an intent names, and their inputs. Raises NoPlan, with `unresolved`."""
    if not isinstance(intent, str) or not intent.strip() or len(intent) > _LONGEST_INTENT:
        message = f"The question is empty, not text, or longer than {_LONGEST_INTENT:,} characters."
        raise InvalidArguments(message, hint=_HINT)
    if access.policy.is_missing:
        raise access.refusal("")
    return _IntentParser(access, intent).goal()


class _IntentParser:
    """Matches the words of one intent to capabilities, and its codes and quoted names to their inputs."""

    def __init__(self, access: CallerAccess, intent: str) -> None:
        self._linker, self._vocabulary = linker_for(access.revision), access.revision.vocabulary
        graph = graph_of(access.revision)
        self._capabilities = {
            name: capability
            for name, capability in self._vocabulary.capabilities.items()
            if access.providers(name) and not graph.action(capability).writes
        }
        self._tokens = _tokens(intent, self._linker)
        # The linker counts words, without determiners. A token may hold several, or none.
        placed = [
            (n, word) for n, token in enumerate(self._tokens) if not _is_name(token) for word in words.split(token)
        ]
        self._words = [(n, word) for n, word in placed if word.lower() not in words.DETERMINERS]
        self._mentions = self._linker.mentions(" ".join(word for _, word in self._words))
        self._values = self._read_values()
        self._listed: set[str] = set()
        """The lists that the intent ranges over, as `all my accounts` does over AccountList."""

    def goal(self) -> Goal:
        want = self._wanted()
        have: _Bindings = {}
        for name in want:
            bindings = self._bind(self._capabilities[name], ())
            if bindings is None:
                needed = [slot.name for slot in self._capabilities[name].inputs if slot.required]
                raise _refusal(f"the question does not give the {_quoted(needed)} that {name} needs", needed)
            have |= bindings
        uses = defaultdict(set)
        for key, values in have.items():
            for value in values:
                uses[value.text].add(key.partition(".")[0])
        for value in self._values.values():
            if value.type is None and len(uses.get(value.text, ())) > 1:
                reason = f"`{value.text}` would be looked up by both {' and '.join(sorted(uses[value.text]))}"
                raise _refusal(reason, [value.text], hint="Ask for each in turn.")
        if spare := [value.text for value in self._values.values() if value.text not in uses]:
            raise _refusal(f"{_quoted(spare)} is not an input of {' or '.join(want)} here", spare)
        return want, _shortened(have)

    def _read_values(self) -> dict[int, _IntentValue]:
        """Return the values by token index. Capitals inside a label, as in `FX rate`, are not a value."""
        labels = [mention for mention in self._mentions if mention.concept.name in self._capabilities]
        labelled = {n for mention in labels for n, _ in self._words[mention.start : mention.end]}
        values = {}
        for n, token in enumerate(self._tokens):
            follows = self._tokens[n - 1].lower() if n else ""
            if _is_name(token):
                values[n] = _IntentValue(token[1:-1], None, follows)
            elif n not in labelled and (found := self._linker.values(token)):
                values[n] = _IntentValue(token, found[0].concept.name, follows)
        return values

    def _wanted(self) -> list[str]:
        want: dict[str, None] = {}
        known = {place for place, (n, word) in enumerate(self._words) if n in self._values or word.lower() in _FILLER}
        types = {value.type for value in self._values.values()}
        slots = {slot.name for capability in self._capabilities.values() for slot in capability.inputs}
        named = {n - 1 for n, value in self._values.items() if value.follows in slots}
        known |= {place for place, (n, _) in enumerate(self._words) if n in named}
        changes = []
        for mention in self._mentions:
            places = range(mention.start, mention.end)
            if all(self._words[place][0] in self._values for place in places):
                continue
            if name := self._whole_list(mention):
                self._listed.add(name)
                known.update(place for place in range(mention.start) if self._words[place][1].lower() in _QUANTIFIERS)
            elif name := self._capability(mention):
                want[name] = None
            if name or mention.concept.name in types:
                known.update(places)
            if mention.concept.effect == "write":
                changes.append(mention)
        # A list is wanted for itself unless it only supplies the ids for other data.
        fed = {slot.input_type for name in want for slot in self._capabilities[name].inputs if slot.required}
        for name in sorted(self._listed):
            if not any(field.required and field.input_type in fed for field in self._capabilities[name].fields):
                want[name] = None
        if verbs := [mention.text for mention in changes if mention.start not in known]:
            raise _refusal(f"only reads are made, and {_quoted(verbs)} asks for a change", verbs)
        unknown = {n for place, (n, _) in enumerate(self._words) if place not in known}
        unknown |= {n for n in range(len(self._tokens)) if n not in self._values and self._is_unclear(n)}
        if unknown or not want:
            left = [self._tokens[n] for n in sorted(unknown)]
            reason = f"{_quoted(left)} could not be resolved" if left else "the question names no data"
            name = " ".join(left) if want and all(token[0].isupper() for token in left) else ""
            raise _refusal(reason, left, hint=f'If that is a name, put it in quotes: "{name}".' if name else _HINT)
        return list(want)

    def _is_unclear(self, n: int) -> bool:
        """Return whether a token is a symbol, or a stop word in capitals that may be a ticker, such as `ON`."""
        token = self._tokens[n]
        if token.isupper() and token.lower() in words.STOP_WORDS:
            return token != "I" and (n, token) != (0, "A")
        return not words.split(token)

    def _whole_list(self, mention: Mention) -> str | None:
        """Return the capability that lists all of what a mention names, if it needs no value and none is given."""
        bare = [word for word in mention.text.split() if word.lower() not in _FILLER | _QUANTIFIERS]
        found = [other for other in self._linker.mentions(" ".join(bare)) if other.concept.kind == "type"]
        if (
            self._values
            or mention.concept.kind != "type"
            or [other.end - other.start for other in found] != [len(bare)]
        ):
            return None
        lists = [
            name
            for name in self._vocabulary.children(found[0].concept.name)
            if (capability := self._capabilities.get(name)) and capability.many and not capability.inputs
        ]
        return lists[0] if len(lists) == 1 else None

    def _capability(self, mention: Mention) -> str | None:
        name = mention.concept.name
        if mention.concept.kind != "type" or name in self._vocabulary.capabilities:
            return name if name in self._capabilities else None
        # `news about` is a kind of Headlines and says no more than `news`, but `market news` does.
        bare = [word for word in mention.text.split() if word.lower() not in _FILLER]
        for found in self._linker.mentions(" ".join(bare)):
            if found.end - found.start == len(bare) and found.concept.name in self._capabilities:
                return found.concept.name
        # `price` is broader than any capability. It counts if the values fit just one.
        kinds = [kind for kind in self._vocabulary.family(name) if kind in self._capabilities]
        fitting = [kind for kind in kinds if self._bind(self._capabilities[kind], ()) is not None]
        return fitting[0] if len(fitting) == 1 else None

    def _bind(self, capability: Capability, trail: tuple[str, ...]) -> _Bindings | None:
        """Bind values to a capability and to the steps that lead to it. Returns None if a required one is missing."""
        bindings = {}
        for slot in capability.inputs:
            # A name goes only to a lookup that feeds what was asked for: a price's is a company's, not a holder's.
            if values := self._values_for(capability, slot, names=capability.lookup and len(trail) <= 1):
                bindings[f"{capability.name}.{slot.name}"] = values
            elif slot.required:
                earlier = self._bind_producers(slot, (*trail, capability.name))
                if earlier is None:
                    return None
                bindings |= earlier
        return bindings

    def _bind_producers(self, slot: CapabilityField, trail: tuple[str, ...]) -> _Bindings | None:
        """Bind the steps that could supply a slot. If a name fits several lookups, bind all, so `goal` refuses."""
        found: _Bindings = {}
        for producer in self._capabilities.values() if slot.input_type and len(trail) < 4 else ():
            gives = any(field.required and field.input_type == slot.input_type for field in producer.fields)
            if gives and producer.name in self._listed:
                return {}
            if gives and producer.name not in trail and (bindings := self._bind(producer, trail)):
                if all(value.type for values in bindings.values() for value in values):
                    return bindings
                found |= bindings
        return found or None

    def _values_for(self, capability: Capability, slot: CapabilityField, *, names: bool) -> list[_IntentValue]:
        kind = slot.input_type
        if kind is None:
            return []
        takes_names = names and slot.required and not self._vocabulary.concepts[kind].pattern
        placed = {n: value for n, value in self._values.items() if value.type == (None if takes_names else kind)}
        values = list({value.text: value for value in placed.values()}.values())
        rivals = [other for other in capability.inputs if other.input_type == kind]
        if len(rivals) == 2 and slot.required:
            ordered = len(values) == 2 and values[1].follows == "to" and values[0].follows != "to"
            return [values[rivals.index(slot)]] if ordered else []
        if len(values) > 1 and len(rivals) == 1 and not (slot.required and self._is_list(list(placed))):
            texts = [value.text for value in values]
            reason = f"{_quoted(texts)} are not one list, so the `{slot.name}` of {capability.name} is unclear"
            raise _refusal(
                reason, texts, hint="Join them with `and` at the end of the question, or ask for each in turn."
            )
        # A date might be a start or an end, so an optional input has to be named: `since 2031-03-04`.
        return [value for value in values if len(rivals) == 1 and (slot.required or value.follows == slot.name)]

    def _is_list(self, places: Sequence[int]) -> bool:
        """Return whether these tokens are joined only by `and`, with all the data named on one side of them.

        Neither `P&G` nor `news for A and B price` is a list.
        """
        joined = all({token.lower() for token in self._tokens[a + 1 : b]} == {"and"} for a, b in pairwise(places))
        named = [n for n, word in self._words if n not in self._values and word.lower() not in _FILLER]
        return joined and len({n < places[0] for n in named}) == 1


def _tokens(intent: str, linker: Linker) -> list[str]:
    """A name in quotes is one token, and keeps a pair of them. A code in quotes is a code."""
    tokens, start = [], 0
    for found in _QUOTED.finditer(intent):
        name = " ".join((found[1] or found[2]).split())
        if name and (" " in name or not linker.values(name)):
            tokens += [*_plain_tokens(intent[start : found.start()], linker), f'"{name}"']
            start = found.end()
    return tokens + _plain_tokens(intent[start:], linker)


def _is_name(token: str) -> bool:
    return token.startswith('"')


def _plain_tokens(text: str, linker: Linker) -> list[str]:
    """`EUR/USD` is read as `EUR to USD`, and a comma as `and`."""
    tokens = []
    for raw in re.split(r"[\s;&]+", text.replace(",", " and ")):
        token = re.sub(r"['\u2019]s$", "", raw.strip("\"'()[]:?!."))
        halves = linker.values(token.replace("/", " ")) if token.count("/") == 1 else []
        if len(halves) == 2 and halves[0].concept == halves[1].concept:
            tokens += [halves[0].text, "to", halves[1].text]
        elif token:
            tokens.append(token)
    return tokens


def _shortened(bindings: _Bindings) -> dict[str, str | list[str]]:
    """An argument goes by its bare name where all steps agree on its value."""
    have = {
        key: values[0].text if len(values) == 1 else [value.text for value in values]
        for key, values in bindings.items()
    }
    names = {key: key.partition(".")[2] for key in have}
    disputed = {names[key] for key in have for other in have if names[key] == names[other] and have[key] != have[other]}
    return {key if name in disputed else name: have[key] for key, name in names.items()}


def _quoted(texts: Iterable[str]) -> str:
    return ", ".join(f"`{text}`" for text in dict.fromkeys(texts))


def _refusal(reason: str, unresolved: Sequence[str], hint: str = _HINT) -> NoPlan:
    return NoPlan(f"Without a model, {reason}.", hint=hint, unresolved=list(dict.fromkeys(unresolved)))

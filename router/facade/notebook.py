"""The administrator's view of annotations: `router.notes`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from router.catalog import Entry, notes
from router.catalog.lookup import resolve
from router.facade.services import Services
from router.ingest.notes.annotator import Annotator
from router.model.errors import InvalidArguments, NotFound, did_you_mean
from router.model.notes import LONGEST_NOTE, Note, NoteChange, NoteKind, Origin, State, Suggestion, one_line
from router.model.options import check_choice

Texts = str | Sequence[str] | None


class Notebook:
    """Glosses, example intents and concepts. They help `find`, and never decide a call or a fallback."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def add(
        self,
        operation: str,
        *,
        gloss: Texts = None,
        example: Texts = None,
        concept: Texts = None,
        actor: str | None = None,
    ) -> NoteChange:
        """Put your own notes on an operation, in force at once. A concept is a data type of the vocabulary."""
        annotator, (api, name) = self._annotator(actor), self._operation(operation)
        written: list[tuple[NoteKind, str]] = [("gloss", text) for text in _texts(gloss)]
        written += [("example", text) for text in _texts(example)]
        written += [("concept", self._concept(text)) for text in _texts(concept)]
        if not written:
            raise InvalidArguments("There is nothing to add.", hint="Give a gloss, an example or a concept.")
        drafts = [notes.NewNote(api=api, name=name, kind=kind, text=text, origin="person") for kind, text in written]
        return self._with_search_refreshed(annotator.add(drafts))

    def accept(
        self, *ids: int | str, api: str | None = None, text: str | None = None, actor: str | None = None
    ) -> NoteChange:
        """Put notes or suggestions in force by id, or all of an API's pending notes.

        `text` rewords one suggestion. Suggestions are never accepted by API, since each must be read.
        """
        annotator = self._annotator(actor)
        stored, suggested = self._chosen(ids, api, ("pending",), actor)
        if text is not None:
            if stored or len(suggested) != 1:
                hint = "To reword a note, reject it and add your own."
                raise InvalidArguments("New wording goes with exactly one suggestion.", hint=hint)
            suggested = [replace(suggested[0], text=_texts(text)[0])]
        return self._with_search_refreshed(annotator.accept(stored, suggested))

    def reject(
        self, *ids: int | str, api: str | None = None, origin: str | None = None, actor: str | None = None
    ) -> NoteChange:
        """Withdraw notes or dismiss suggestions by id, or all of an API's notes, or those of one origin.

        A dismissed suggestion leaves its id and none of its words.
        """
        annotator = self._annotator(actor)
        if origin is not None and api is None:
            raise InvalidArguments("An origin chooses among one API's notes.", hint="Name the API too.")
        stored, suggested = self._chosen(ids, api, ("pending", "accepted"), actor, origin)
        return self._with_search_refreshed(
            annotator.reject(stored, [replace(suggestion, text="") for suggestion in suggested])
        )

    def suggest(self, api: str | None = None, *, actor: str | None = None) -> Sequence[Suggestion]:
        """Suggest example intents from recent finds that led to a successful call. Reading them is audited."""
        from router.discovery.suggestions import suggest

        revision = self._services.catalog.current()
        if api is not None:
            revision.require(api)
        found = suggest(self._services.audit, revision, api=api, actor=actor)
        with self._services.database.read() as connection:
            decided = notes.decided_suggestions(connection)
            examples = notes.matching(connection, api=api, kind="example", state="accepted")
        known = {(note.operation, note.text.casefold()) for note in examples}
        return [
            suggestion
            for suggestion in found
            if suggestion.id not in decided and (suggestion.operation, suggestion.text.casefold()) not in known
        ]

    def list(self, of: str | None = None, *, state: str | None = None, origin: str | None = None) -> Sequence[Note]:
        """List the notes of the catalog, an API or an operation, oldest first, in every state unless one is named."""
        check_choice(state, State, "a state of a note")
        check_choice(origin, Origin, "an origin of a note")
        api, name = self._operation(of) if of and "/" in of else (of, None)
        if api is not None:
            self._services.catalog.current().require(api)
        with self._services.database.read() as connection:
            return notes.matching(connection, api=api, name=name, state=state, origin=origin)

    def _chosen(
        self,
        ids: Sequence[int | str],
        api: str | None,
        states: Sequence[State],
        actor: str | None,
        origin: str | None = None,
    ) -> tuple[Sequence[int], Sequence[notes.NewNote]]:
        """Return the ids of stored notes, and suggestions as the notes that they would become."""
        if bool(ids) == (api is not None):
            raise InvalidArguments("Name either notes or an API.", hint="`router notes list` shows the ids.")
        if api is not None:
            return [note.id for note in self.list(api, origin=origin) if note.state in states], []
        stored, wanted = [], []
        for given_id in dict.fromkeys(map(str, ids)):
            if re.fullmatch(r"[0-9]{1,18}", given_id):
                stored.append(int(given_id))
            elif re.fullmatch(r"s[0-9a-f]{10}", given_id):
                wanted.append(given_id)
            else:
                hint = "`router notes list` and `router notes suggest` show the ids; --api names a whole API."
                raise NotFound(f"{given_id[:100]!r} is not the id of a note or a suggestion.", hint=hint)
        return stored, self._suggested(wanted, actor) if wanted else []

    def _suggested(self, ids: Sequence[str], actor: str | None) -> Sequence[notes.NewNote]:
        offered, drafts = {suggestion.id: suggestion for suggestion in self.suggest(actor=actor)}, []
        for given_id in ids:
            if given_id not in offered:
                raise NotFound(
                    f"There is no open suggestion {given_id}.", hint="List them with `router notes suggest`."
                )
            (api, _, name), text = offered[given_id].operation.partition("/"), offered[given_id].text
            drafts.append(notes.NewNote(api=api, name=name, kind="example", text=text, origin="usage", basis=given_id))
        return drafts

    def _operation(self, name: str) -> tuple[str, str]:
        target = resolve(self._services.catalog.current(), name)
        if not isinstance(target, Entry):
            hint = "Name one of the operations that provide it; `router describe` lists them."
            raise InvalidArguments(f"{name} is a capability, and notes go on operations.", hint=hint)
        api, _, name = target.operation.id.partition("/")
        return api, name

    def _concept(self, name: str) -> str:
        vocabulary = self._services.catalog.current().vocabulary
        if concept := vocabulary.concept(name, "type"):
            return concept.name
        raise InvalidArguments(
            f"The vocabulary has no data type {name!r}.{did_you_mean(name, vocabulary.names('type'))}",
            hint="List them with `router sparql 'SELECT ?t { ?t a/rdfs:subClassOf* r:DataType }'`, or write a gloss.",
        )

    def _annotator(self, actor: str | None) -> Annotator:
        services = self._services
        actor = services.require_actor(actor)
        return Annotator(database=services.database, audit=services.audit, clock=services.clock, actor=actor)

    def _with_search_refreshed(self, change: NoteChange) -> NoteChange:
        if change.notes:
            self._services.refresh_search()
        return change


def _texts(given: Texts) -> Sequence[str]:
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    texts = [one_line(text) if isinstance(text, str) else "" for text in listed]
    if not all(0 < len(text) <= LONGEST_NOTE for text in texts):
        raise InvalidArguments(f"A note is a text of 1 to {LONGEST_NOTE} characters.", hint="Write a sentence or two.")
    return texts

"""What the catalog keeps of an operation, so that search and the graph never open its spec."""

from datetime import date

from msgspec import Struct

from router.model.results import Operation


class CardInput(Struct, frozen=True, kw_only=True):
    """One parameter that a caller supplies."""

    name: str
    required: bool = False
    in_path: bool = False


class ReplyLink(Struct, frozen=True, kw_only=True):
    """An OpenAPI link: the reply holds a value for another operation of the same API."""

    operation: str
    argument: str
    expression: str


class RequiredIdentifier(Struct, frozen=True, kw_only=True):
    """A required identifier, and the operations that give one."""

    argument: str
    producers: tuple[str, ...]
    evidence: str


class OperationCard(Struct, frozen=True, kw_only=True):
    """The words and names that a spec gives for one operation."""

    spec_id: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    inputs: tuple[CardInput, ...] = ()
    body_fields: tuple[str, ...] = ()
    reply_fields: tuple[str, ...] = ()
    reply_names: tuple[str, ...] = ()
    feeds: tuple[ReplyLink, ...] = ()
    secured: bool = False
    warnings: tuple[str, ...] = ()
    uses: tuple[str, ...] | None = None
    """For a workflow, the ids of the operations and workflows that it calls itself. None for any other operation."""


class OperationNotes(Struct, frozen=True, kw_only=True):
    """The annotations in force for an operation: what people or a model added to its spec's words."""

    glosses: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    """Intents that it serves."""
    concepts: tuple[str, ...] = ()


class ConceptTags(Struct, frozen=True, kw_only=True):
    """Names of concepts in the vocabulary."""

    domain: str | None = None
    delivers: tuple[str, ...] = ()
    supports: tuple[str, ...] = ()


class OperationProfile(Struct, frozen=True, kw_only=True):
    """The facts that decide whether an operation is eligible. Declared and inferred ones stay apart."""

    operation: Operation
    declared: ConceptTags
    inferred: ConceptTags
    environments: tuple[str, ...] = ()
    """Where it is allowed; empty means everywhere."""
    sunset: date | None = None

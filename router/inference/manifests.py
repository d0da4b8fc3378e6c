"""Runs the rules of inference over one API, and makes its manifest from what they find."""

from collections.abc import Callable, Iterable, Sequence

from router.config.manifest import Manifest
from router.inference.api import WHOLE_API, Api, Inferred
from router.model.vocabulary import Vocabulary
from router.openapi import OperationSpec, Spec

_RULES: list[Callable[[Api], Iterable[Inferred]]] = []
"""Each rule sees what those before it found, and the first to give an entry wins."""


def with_inferred_entries(
    written: Manifest, spec: Spec, operations: Sequence[OperationSpec], vocabulary: Vocabulary
) -> Manifest:
    """Return the manifest with the entries that can be worked out from the spec. What is written wins."""
    api = Api(spec, operations, written, vocabulary)
    for rule in _RULES:
        for inferred in rule(api):
            api.add(inferred)
    entries = dict(api.entries)
    return Manifest.model_validate({**entries.pop(WHOLE_API), "operations": entries, "evidence": api.evidence})

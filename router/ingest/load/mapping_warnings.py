"""Warns of written mappings that compile, and would probably give a wrong answer or none."""

from collections.abc import Iterator

from router.config import templates
from router.config.manifest import FullOperationConfig, Provision
from router.exact import paths
from router.ingest.load import schema_paths
from router.model.errors import did_you_mean
from router.model.vocabulary import Vocabulary
from router.openapi import OperationSpec


def doubtful_mappings(own: FullOperationConfig, operation: OperationSpec, vocabulary: Vocabulary) -> Iterator[str]:
    """Yield the warnings for one entry under `operations`, which has passed its checks."""
    for name, provision in own.provides.items():
        expressions = filter(None, [provision.each, *provision.result.values()])
        used = {*templates.placeholders(provision.arguments)}.union(*map(paths.inputs_used, expressions))
        capability = vocabulary.capability(name)
        for slot in capability.inputs if capability else ():
            if slot.required and slot.name not in used:
                yield f"`provides` {name} ignores its input `{slot.name}`, so it gives the same answer for every value."
        for warning in dict.fromkeys(_absent_fields(provision, operation)):
            yield f"`provides` {name} {warning}"


def _absent_fields(provision: Provision, operation: OperationSpec) -> Iterator[str]:
    """Report a field only where the schema lists the members around it, since many specs leave a reply open."""
    shapes, schema = operation.context.shapes, operation.reply and operation.reply.written_schema
    read, item = schema_paths.reads(provision.each or "@")
    for expression in provision.result.values():
        read += schema_paths.reads(expression, item)[0]
    for keys in read:
        if "*" in keys or schema_paths.forms(shapes, schema, keys, ""):
            continue
        if members := schema_paths.members_at(shapes, schema, keys[:-1]):
            near = did_you_mean(keys[-1], members)
            yield f"reads `{'.'.join(keys)}`, which the reply's schema does not have.{near}"

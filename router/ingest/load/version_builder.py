"""Builds the version to store from a parsed source. This is where a version's manifest becomes final."""

import logging
import re
from collections.abc import Sequence
from html import unescape
from typing import Any

from router.arazzo.definition import EXTENSION, workflow_in
from router.catalog.ids import address_of, identity_of
from router.catalog.versions import bound_name, without_credentials
from router.catalog.workflows import direct_uses
from router.catalog.writing import NewOperation, NewVersion
from router.config.access import is_url
from router.config.manifest import FullOperationConfig, Manifest
from router.config.settings import DEV, Settings
from router.credentials.auth_config import unusable_credential
from router.exact import exactjson
from router.formats import format_of
from router.inference import load_packs, with_inferred_entries
from router.inference.api import READING_METHODS, Api
from router.ingest.load import manifest_checks
from router.ingest.load.grants import NO_SERVER, Grants, pairs_in, refusal, unlisted
from router.ingest.load.inferred_checks import InferredChecker
from router.ingest.load.mapping_warnings import doubtful_mappings
from router.ingest.load.reader import shown
from router.ingest.load.sources import Source
from router.ingest.load.uploads import UPLOADS
from router.model.cards import CardInput, OperationCard, ReplyLink
from router.model.changes import CredentialGrant
from router.model.errors import InvalidManifest, InvalidSpec
from router.model.results import Effect
from router.model.vocabulary import Vocabulary
from router.openapi import OperationSpec, Spec

_log = logging.getLogger("router.inference")
_Configured = list[tuple[OperationSpec, FullOperationConfig]]
_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,200}>|\]\([^()\s]{1,300}\)|[*`#\[\]|\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def build_version(
    source: Source, vocabulary: Vocabulary, settings: Settings, grants: Grants | None = None
) -> NewVersion:
    """Check a source and describe its operations. Raises InvalidSpec, naming what does not fit.

    Only a submission has `grants`. Any other remote manifest is held to the pairs that the settings list.
    """
    spec = spec_of(source)
    operations = spec.operations()
    if not source.is_arazzo and any(EXTENSION in operation.extensions for operation in operations):
        message = f"{shown(source.spec_location)} has `{EXTENSION}`, which only the router writes."
        raise InvalidSpec(message, hint="Onboard the workflow as an Arazzo file.")
    manifest, written, inference_warnings = _final_manifest(source, spec, operations, vocabulary, settings)
    shared = manifest.config_for("", "")
    paired: _Configured = []
    for operation in operations:
        has_entry = address_of(operation) in manifest.operations
        paired.append((operation, manifest.config_for(operation.method, operation.path) if has_entry else shared))
    served_from = relative_server_base(source, operations)
    requested = _check_remote_credentials(source, spec, operations, manifest, settings, grants)

    spec_hash = exactjson.plain_hash(source.document)
    # The files' locations are left out of the hash, so that moving them makes no new version.
    content = {key: value for key, value in manifest.written().items() if key not in ("spec", "root", "overlays")}
    if content.pop("evidence", None):
        # Reworded evidence makes no new version. Writing an inferred entry by hand does, since it then stays.
        content["inferred"] = {address: sorted(keys) for address, keys in manifest.evidence.items()}
    targets = {key: address_of(op) for op in operations for key in (op.operation_id, (op.method, op.path))}
    obstacles, missing = _missing_settings(spec, paired, served_from, settings.environment)
    operation_warnings = [
        f"{address_of(operation)}: {warning}"
        for operation, config in paired
        for warning in (*manifest_checks.unfilled_bindings(config, operation), *operation.warnings)
    ]
    operation_warnings += [
        f"{address_of(operation)}: {warning}"
        for operation in operations
        if (own := written.operations.get(address_of(operation)))
        for warning in doubtful_mappings(own, operation, vocabulary)
    ]
    return NewVersion(
        manifest=manifest,
        content_hash=exactjson.content_hash([spec_hash, content, served_from]),
        spec=source.dumped,
        spec_hash=spec_hash,
        served_from=served_from,
        source=source.location,
        title=_plain_text(spec.title, 200),
        description=_plain_text(spec.description, 600),
        operations=[_new_operation(operation, config, targets) for operation, config in paired],
        warnings=(
            *manifest_checks.placeholder_owner(manifest),
            *source.warnings,
            *format_of(spec).effect_advice([operation for operation, config in paired if config.effect is None]),
            *inference_warnings,
            *spec.warnings,
            *manifest_checks.unknown_domains(manifest, vocabulary),
            *manifest_checks.doubtful_environments(manifest, settings.environment),
            *obstacles,
            *operation_warnings,
        ),
        missing=tuple(key for key in missing if key == "owner" or not source.is_arazzo),
        grants=requested,
    )


def inferred_manifest(
    written: Manifest, spec: Spec, operations: Sequence[OperationSpec], vocabulary: Vocabulary, settings: Settings
) -> tuple[Manifest, list[str]]:
    """Return a manifest with its inferred entries, and warnings. Its entries must be keyed by address."""
    # A faulty pack is the deployment's to correct, and must not quietly take entries away.
    packs = load_packs(settings.ingest.packs, vocabulary)
    try:
        api = Api(spec, operations, written, vocabulary, packs)
        manifest, left_out = with_inferred_entries(api, InferredChecker(api))
    except Exception as error:
        # Half of the entries could mislead: a payment might keep its mapping and lose its amount.
        _log.debug("Nothing could be inferred for %s.", written.name, exc_info=True)
        cause = type(error).__name__
        warning = f"Nothing was inferred, since the spec could not be understood ({cause}). Write the entries by hand."
        return written, [warning]
    for problem in left_out:
        _log.debug("%s: left out %s", written.name, problem)
    if not left_out:
        return manifest, []
    return manifest, [
        f"Inferred entries that do not fit the spec were left out ({len(left_out)}), such as {left_out[0]}"
    ]


def spec_of(source: Source) -> Spec:
    try:
        return Spec(source.document, dumped=source.dumped)
    except InvalidSpec as error:
        raise InvalidSpec(f"{shown(source.spec_location)}: {error}", hint=error.hint, **error.details) from None


def relative_server_base(source: Source, operations: Sequence[OperationSpec]) -> str | None:
    """Return the spec's URL if a relative server must be resolved against it, and otherwise None."""
    relative = any(not (op.servers and is_url(op.servers[0])) for op in operations)
    fetched = is_url(source.spec_location) and not source.spec_location.startswith(UPLOADS)
    return source.spec_location.partition("?")[0] if relative and fetched else None


def _final_manifest(
    source: Source, spec: Spec, operations: Sequence[OperationSpec], vocabulary: Vocabulary, settings: Settings
) -> tuple[Manifest, Manifest, list[str]]:
    """Return the manifest to store, the written part of it, and warnings. Both are keyed by `METHOD path`."""
    written = source.manifest
    entries, problems = manifest_checks.keyed_by_address(written, operations)
    if entries:
        written = written.model_copy(update={"operations": entries})
    problems += manifest_checks.problems_in(written, operations, vocabulary)
    own = written.model_copy(update={"bind": {name: None for name in written.bind if name not in source.inherited}})
    problems += manifest_checks.unused_bindings(own, operations)
    if problems and written.infer:
        raise _refusal(source, problems)
    manifest, warnings = (
        inferred_manifest(written, spec, operations, vocabulary, settings) if written.infer else (written, [])
    )
    # A written mapping is checked last, since it may leave a required header to an inferred binding.
    configured = [operation for operation in operations if address_of(operation) in entries]
    problems += manifest_checks.mapping_problems_in(manifest, configured, vocabulary)
    if problems:
        raise _refusal(source, problems)
    return manifest, written, warnings


def _refusal(source: Source, problems: Sequence[str]) -> InvalidManifest:
    return InvalidManifest(f"{shown(source.location)}: {' '.join(problems[:8])}")


def _check_remote_credentials(
    source: Source,
    spec: Spec,
    operations: Sequence[OperationSpec],
    manifest: Manifest,
    settings: Settings,
    grants: Grants | None,
) -> tuple[CredentialGrant, ...]:
    """Return the grants that a remote manifest requests, or refuse it: it could have any secret sent to any host."""
    if not is_url(source.location):
        return ()
    served_from, absent = (
        relative_server_base(source, operations),
        NO_SERVER if source.location.startswith(UPLOADS) else None,
    )
    used = pairs_in(manifest, spec, operations, served_from, settings.environment, without_server=absent)
    pairs = unlisted(used, settings)
    if grants:
        return grants.requested(manifest.name, pairs, shown(source.location))
    if pairs:
        raise refusal(shown(source.location), pairs[0])
    return ()


def _missing_settings(
    spec: Spec, paired: _Configured, served_from: str | None, environment: str
) -> tuple[list[str], tuple[str, ...]]:
    """Return warnings about what would stop a call, and the manifest keys that some operation lacks."""
    distinct = {(id(config), op.servers, op.security): (op, config) for op, config in paired}.values()
    servers = [(config.address(environment, op.servers, served_from), config) for op, config in distinct]
    no_server = any(not url for url, _ in servers)
    plain_http = any(url.lower().startswith("http:") for url, config in servers if url and not config.allow_http)
    schemes = spec.security_schemes
    problems = (unusable_credential(op, config, schemes, environment, served_from) for op, config in distinct)
    unusable = list(dict.fromkeys(filter(None, problems)))
    # A spec's silence on security does not make an API public.
    unstated = any(op.security is None and not (config.credential or config.has_credential) for op, config in distinct)
    lacking = {
        "server": no_server,
        "credential": unusable or unstated,
        "rate_limits": any(not (config.rate_limits or config.pool) for _, config in distinct),
        "owner": any(not config.owner for _, config in distinct),
    }
    warnings = [f"There is no server to call in {environment}. Give `server` in a manifest."] if no_server else []
    if plain_http and environment != DEV:
        warnings.append(
            f"Calls over plain HTTP are denied in {environment}. "
            "Give an https `server` in the manifest, or consent with `allow_http: true`."
        )
    return warnings + unusable, tuple(key for key, lacks in lacking.items() if lacks)


def _effect_of(spec: OperationSpec, config: FullOperationConfig) -> Effect:
    """Return an operation's effect. A workflow with a step that writes is a write, whatever its manifest says."""
    if workflow := workflow_in(spec.extensions):
        return "write" if workflow.writes else config.effect or "read"
    return config.effect or ("read" if spec.method in READING_METHODS else "write")


def _new_operation(spec: OperationSpec, config: FullOperationConfig, targets: dict[Any, str]) -> NewOperation:
    bound = {bound_name(spec, name) for name in config.bind}
    description = _plain_text(spec.description, 600)
    feeds = [
        ReplyLink(operation=target, argument=argument, expression=str(expression))
        for link in spec.links
        if (target := targets.get(link.operation_id or (link.method, link.path)))
        for argument, expression in link.parameters.items()
    ]
    return NewOperation(
        identity=identity_of(spec),
        summary=_plain_text(spec.summary, 200) or description.partition(". ")[0][:200],
        effect=_effect_of(spec, config),
        deprecated=spec.deprecated if config.deprecated is None else config.deprecated,
        provides=tuple(config.provides),
        card=OperationCard(
            spec_id=spec.operation_id or "",
            description=description,
            tags=spec.tags,
            inputs=tuple(
                CardInput(name=parameter.name, required=parameter.required, in_path=parameter.location == "path")
                for parameter in without_credentials(spec, config).parameters
                if parameter.argument not in bound and parameter.location in ("path", "query")
            ),
            body_fields=spec.body_fields(),
            reply_fields=spec.reply_fields(),
            reply_names=spec.reply_schema_names(),
            feeds=tuple(feeds),
            secured=config.has_credential
            or (bool(spec.security and all(spec.security)) and config.credential != "none"),
            warnings=spec.warnings,
            uses=direct_uses(spec),
        ),
    )


def _plain_text(text: str, max_length: int) -> str:
    """Return the text on one line, without markup or control characters."""
    return " ".join(_MARKUP.sub(" ", unescape(text[: max_length * 3])).split())[:max_length]

"""Drafts a manifest for a bare spec. Prose starts with `##`, and a suggestion with `# `, which a person removes."""

import dataclasses
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from router.catalog import Listing, Version, ids
from router.catalog.versions import bound_name
from router.catalog.writing import NewVersion
from router.config.access import is_url
from router.inference.api import Api
from router.inference.requests import tenant_parameters
from router.ingest.authoring.manifest_text import comment_line, yaml_lines
from router.ingest.authoring.suggestions import Ask, suggest_mappings
from router.ingest.load import ontologies, version_builder
from router.ingest.load.grants import variable_name
from router.ingest.load.manifest_checks import PLACEHOLDER_OWNER
from router.ingest.load.reader import locate, relative_reference, shown
from router.ingest.load.sources import Source, SourceParser
from router.ingest.publish.onboarding import Ingester
from router.meaning.linker import Linker
from router.meaning.tagging import TaggedApi, tag_api
from router.model.errors import Conflict, InvalidArguments
from router.model.results import Operation
from router.model.vocabulary import GENERAL_DOMAIN
from router.openapi import Spec


def preview(new: NewVersion, linker: Linker, now: datetime) -> TaggedApi:
    """Classify a new version's operations as if it were published, in the spec's order. Nothing is stored."""
    api = new.manifest.name
    version = Version(
        id=0,
        api=api,
        number=1,
        content_hash=new.content_hash,
        spec_hash=new.spec_hash,
        manifest=new.manifest,
        served_from=new.served_from,
        title=new.title,
        description=new.description,
        source=new.source,
        proposed_by=None,
        created_at=now,
    )
    names = ids.first_names([built.identity for built in new.operations])
    listings = []
    for key, (name, built) in enumerate(zip(names, new.operations, strict=True)):
        method, path = built.identity.method, built.identity.path
        operation = Operation(
            id=f"{api}/{name}",
            api=api,
            version=1,
            method=method,
            path=path,
            summary=built.summary,
            effect=built.effect,
            deprecated=built.deprecated,
            provides=built.provides,
        )
        # A new version's links name their targets by address, which only storing it turns into ids.
        card = replace(built.card, feeds=())
        listings.append(Listing(key=key, operation=operation, card=card, config=version.config(method, path)))
    return tag_api(version, listings, linker)


_HEAD = """\
## A draft manifest, which onboards as it is. docs/reference/manifest.md lists every key.
## `infer` works out paging, prerequisites, amounts and mappings. `router manifest API` then shows them.
## Lines that start with one # are guesses: check each, correct it, and remove the "# " to confirm it."""
_TOKEN_KINDS = {"bearer", "oauth2", "openIdConnect"}
_PROSE = {
    "server": "The spec names no server that can be called. Put in the base URL.",
    "credential": "A reference to the secret, never the secret: env:NAME, file:PATH or vault:MOUNT/PATH#KEY. Or none.",
    "rate_limits": "Put in the provider's limits, or your own.",
    "owner": "Put in the team that owns this API.",
    "domain": "Inferred from the spec's words.",
    "bind": "Set by the router, and hidden from agents. A caller that lacks a bound attribute is denied.",
}
_UNCONFIRMED_HEAD = """\
## The spec does not establish these mappings, so confirming the guesses above leaves them off.
## Check each against the provider's documents and a real reply, correct it, and only then remove the "##> "."""


def draft_manifest(
    ingester: Ingester,
    spec: str | os.PathLike[str],
    *,
    name: str | None,
    file: str | os.PathLike[str] | None,
    ask: Ask | None,
) -> str:
    """Return a draft manifest for a spec, and write it to `file` if one is given."""
    source = SourceParser(ingester.new_reader(), ingester.known_apis()).load(locate(spec), name)
    target = None if file is None else _target(file)
    reference = source.location
    if target and not is_url(reference):
        reference = relative_reference(reference, target)
    text = draft_text(ingester, source, reference, ask)
    if target:
        _write(target, text)
    return text


def draft_text(ingester: Ingester, source: Source, reference: str, ask: Ask | None = None) -> str:
    """Return the draft's YAML. `reference` is the value of its `spec` key."""
    if source.location != source.manifest.spec:
        has_spec = source.location != source.spec_location
        hint = f"Name its spec, {shown(source.spec_location)}." if has_spec else "Onboard it as it is."
        raise InvalidArguments(f"{shown(source.location)} is a manifest already.", hint=hint)
    vocabulary = ontologies.for_onboarding(ingester.home, ingester.catalog.current()).vocabulary
    inferring = dataclasses.replace(source, manifest=source.manifest.model_copy(update={"infer": True}))
    version = version_builder.build_version(inferring, vocabulary, ingester.settings)
    lines = [_HEAD, *yaml_lines({"name": version.manifest.name, "spec": reference, "infer": True})]
    spec, tagged = version_builder.spec_of(source), preview(version, Linker(vocabulary), ingester.clock.now())
    for key, value in _suggested(version, spec, tagged).items():
        lines += ["", f"## {_PROSE[key]}", *(f"# {line}" for line in yaml_lines({key: value}))]
    lines += _mapping_lines(Api(spec, spec.operations(), version.manifest, vocabulary), tagged, ask)
    return "\n".join(lines) + "\n"


def _mapping_lines(api: Api, tagged: TaggedApi, ask: Ask | None) -> list[str]:
    suggestions, dropped = suggest_mappings(api, tagged, ask)
    operations: dict[str, Any] = {}
    cautions: dict[tuple[str, ...], str] = {}
    for suggestion in suggestions:
        entry = operations.setdefault(suggestion.address, {"provides": {}})
        entry["provides"][suggestion.capability] = suggestion.provision
        cautions["operations", suggestion.address, "provides", suggestion.capability] = suggestion.caution
    lines = ["", *(f"#{comment_line(reason)}" for reason in dropped)] if dropped else []
    if operations:
        lines += ["", _UNCONFIRMED_HEAD, *(f"##> {line}" for line in yaml_lines({"operations": operations}, cautions))]
    return lines


def _suggested(version: NewVersion, spec: Spec, api: TaggedApi) -> dict[str, Any]:
    placeholders = {
        "server": "https://api.example.invalid",
        "credential": _credential(version.manifest.name, spec),
        "rate_limits": ["60/minute"],
        "owner": PLACEHOLDER_OWNER,
    }
    keys: dict[str, Any] = {key: placeholders[key] for key in version.missing}
    if api.inferred_domain not in (None, GENERAL_DOMAIN):
        keys["domain"] = api.inferred_domain
    return keys | _tenant_bindings(version, spec)


def _tenant_bindings(version: NewVersion, spec: Spec) -> dict[str, Any]:
    names: dict[str, str] = {}
    for operation in spec.operations():
        bound = {bound_name(operation, name) for name in version.manifest.bind}
        for parameter in tenant_parameters(operation):
            if parameter.argument not in bound:
                names.setdefault(parameter.argument.lower(), parameter.argument)
    return {"bind": dict.fromkeys(names.values(), "{caller.tenant}")} if names else {}


def _credential(api: str, spec: Spec) -> str | dict[str, str]:
    """Suggest one credential reference, or one for each scheme where an operation needs several together."""

    def variable(name: str) -> str:
        return f"env:{variable_name(name)}"

    firsts = [op.security[0] for op in spec.operations() if op.security]
    # One token meets every scheme that asks for one.
    if any(len(schemes) > 1 and {scheme.kind for scheme in schemes} - _TOKEN_KINDS for schemes in firsts):
        return {scheme.name: variable(f"{api}_{scheme.name}") for schemes in firsts for scheme in schemes}
    return variable(f"{api}_KEY") if any(firsts) or spec.security_schemes else "none"


def _target(file: str | os.PathLike[str]) -> Path:
    if is_url(location := locate(file)):
        raise InvalidArguments("A draft is written to a file, and not to a URL.", hint="Name a new file.")
    return Path(location)


def _write(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as output:
            output.write(text)
    except FileExistsError:
        raise Conflict(f"{shown(str(file))} exists, and was left as it is.", hint="Name a new file.") from None
    except OSError as error:
        hint = "Name a new file in a folder that you can write to."
        raise InvalidArguments(f"{shown(str(file))} cannot be written: {error.strerror}.", hint=hint) from None

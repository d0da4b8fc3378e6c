"""Finds the operations and workflows that a document names, among the APIs of the catalog."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from router.arazzo.definition import Workflow
from router.arazzo.document import Part
from router.model.errors import did_you_mean
from router.openapi import OperationSpec
from router.openapi.refs import tokens_of

_QUALIFIED = re.compile(r"\{?\$sourceDescriptions\.([^.{}#]+)\.(.+?)\}?")
_BY_PATH = re.compile(r"(?:\{?\$sourceDescriptions\.([^.{}#]+)(?:\.url)?\}?)?#(/paths/.+)")


@dataclass(frozen=True, kw_only=True)
class Callee:
    """An operation or a workflow that a step may call."""

    id: str
    spec: OperationSpec
    writes: bool
    set_by_router: Collection[str] = ()
    """The arguments that the manifest binds, and the places of credentials as `header.NAME` and the like."""
    workflow: Workflow | None = None


class Apis(Protocol):
    """What a document needs to know of the catalog."""

    def names(self) -> Collection[str]: ...

    def match(self, name: str, url: str) -> str | None:
        """Return the API that a source stands for. Its URL is only compared, and never read."""

    def operations(self, api: str) -> Mapping[str, OperationSpec]:
        """Return an API's operations, by their names in the catalog."""

    def callee(self, api: str, name: str) -> Callee: ...


class Sources:
    """A document's `sourceDescriptions`. Each is matched when a step first uses it."""

    def __init__(self, written: Part, apis: Apis, mapped: Mapping[str, str]) -> None:
        self._apis = apis
        self._mapped = mapped
        self._sources: dict[str, Part] = {}
        for part in written.items():
            if (name := part.required("name")) in self._sources:
                part["name"].refuse(f"Two sources are named {name!r}.")
            self._sources[name] = part
        for name in mapped.keys() - self._sources.keys():
            near = did_you_mean(name, self._sources)
            written.refuse(f"The manifest's `sources` names {name!r}, which is not a source of this file.{near}")

    def by_id(self, part: Part) -> Callee | None:
        """Look up an `operationId`, or the `workflowId` of another document."""
        source, _, wanted = part.text.partition(".")
        if qualified := _QUALIFIED.fullmatch(part.text):
            source, wanted = qualified[1], qualified[2]
        elif source not in self._sources or not wanted:
            source, wanted = "", part.text
        if not (apis := self._apis_of(source, part)):
            return None
        known = {(api, name): spec for api in apis for name, spec in self._apis.operations(api).items()}
        found = [key for key, spec in known.items() if spec.operation_id in (wanted, part.text)]
        found = found or [key for key in known if key[1] == wanted.removeprefix("workflows.")]
        if not found:
            near = did_you_mean(wanted, (spec.operation_id or name for (_, name), spec in known.items()))
            part.refuse(f"There is no operation {wanted!r} in {' or '.join(apis)}.{near}")
        return self._only(found, part)

    def by_path(self, part: Part) -> Callee | None:
        written = _BY_PATH.fullmatch(part.text)
        if not written or len(tokens := tokens_of(written[2])) < 2:
            part.refuse("Write `operationPath` as {$sourceDescriptions.NAME.url}#/paths/~1PATH/METHOD.")
            return None
        # Published documents leave the method out where a path has only one.
        method, path = (tokens[-1].upper(), "/".join(tokens[1:-1])) if tokens[2:] else ("", tokens[1])
        wanted = f"{method} /{path.removeprefix('/')}".strip()
        apis = self._apis_of(written[1] or "", part)
        known = {
            (api, name): f"{spec.method} {spec.path}"
            for api in apis
            for name, spec in self._apis.operations(api).items()
        }
        found = [key for key, address in known.items() if wanted in (address, address.partition(" ")[2])]
        if apis and not found:
            part.refuse(f"There is no operation {wanted} in {' or '.join(apis)}.{did_you_mean(wanted, known.values())}")
        return self._only(found, part)

    def by_catalog_id(self, part: Part) -> Callee | None:
        api, _, name = part.text.partition("/")
        known = self._apis.operations(api) if self._apis.match(api, "") else {}
        if name in known:
            return self._apis.callee(api, name)
        near = did_you_mean(part.text, (f"{api}/{other}" for other in known))
        part.refuse(f"The catalog has no operation {part.text!r}.{near}")
        return None

    def _only(self, found: list[tuple[str, str]], part: Part) -> Callee | None:
        if len(found) > 1:
            ids = " and ".join("/".join(key) for key in found)
            part.refuse(f"`{part.text}` could be {ids}. Name its source, and its `operationId` or method.")
        return self._apis.callee(*found[0]) if len(found) == 1 else None

    def _apis_of(self, source: str, asking: Part) -> list[str]:
        """Return the API of one source, or those of all OpenAPI sources. After a problem there are none."""
        if source:
            names = [source] if source in self._sources else [n for n in self._sources if n.lower() == source.lower()]
        else:
            names = [name for name, part in self._sources.items() if part["type"].text.lower() in ("", "openapi")]
        if not names:
            wanted = f"source {source!r}" if source else "OpenAPI source"
            asking.refuse(f"`sourceDescriptions` has no {wanted}.{did_you_mean(source, self._sources)}")
        apis = [self._api(name) for name in names]
        return list(dict.fromkeys(filter(None, apis))) if all(apis) else []

    def _api(self, name: str) -> str | None:
        part, wanted = self._sources[name], self._mapped.get(name, name)
        if part["type"].text.lower() not in ("", "openapi", "arazzo"):
            part["type"].refuse(f"The router calls OpenAPI and Arazzo sources, and {name!r} is {part['type'].text}.")
            return None
        api = self._apis.match(wanted, "" if name in self._mapped else part["url"].text)
        if api is None:
            part["name"].refuse(
                f"The catalog serves no API named {wanted!r}.{did_you_mean(wanted, self._apis.names())} "
                f"Onboard the source's spec under that name, or write `sources: {{{name}: API}}` in a manifest."
            )
        return api

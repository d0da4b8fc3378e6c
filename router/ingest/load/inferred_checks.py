"""Holds each inferred entry to the checks that a written one must pass."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import ValidationError

from router.config.manifest import FullOperationConfig, ManifestDefaults, OperationConfig
from router.inference.api import WHOLE_API, Api, Inferred
from router.ingest.load import manifest_checks
from router.model.strict import explain_errors


class InferredChecker:
    """Checks the entries of one API, each against the manifest as it stands so far."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._parsed: dict[tuple[bool, str, str], OperationConfig] = {}

    def problem(self, entry: Inferred) -> str | None:
        """Return why an entry cannot go into the manifest, or None if it can."""
        if entry.address != WHOLE_API and entry.address not in self._api.operations:
            return "the spec has no such operation."
        try:
            return next(self._problems(entry, self._parse(entry)), None)
        except ValidationError as error:
            return explain_errors(error, FullOperationConfig)

    def mapping_problem(self, entry: Inferred) -> str | None:
        """Return why a `provides` entry does not fit. Ask last, since any rule may bind what it leaves out."""
        config = self._config(entry.address, entry.as_written())
        operation = self._api.operations[entry.address]
        return next(manifest_checks.mapping_problems(config, operation, self._api.vocabulary), None)

    def _parse(self, entry: Inferred) -> OperationConfig:
        """Validate an entry by itself. Many operations get the same one, so each is validated once."""
        key = entry.address == WHOLE_API, entry.key, repr(entry.value)
        if key not in self._parsed:
            model = ManifestDefaults if entry.address == WHOLE_API else FullOperationConfig
            self._parsed[key] = model.model_validate(entry.as_written())
        return self._parsed[key]

    def _problems(self, entry: Inferred, config: OperationConfig) -> Iterator[str]:
        api = self._api
        yield from manifest_checks.config_problems(config, api.vocabulary)
        if isinstance(config, FullOperationConfig):
            operation = api.operations[entry.address]
            yield from manifest_checks.entry_problems(config, operation, api.written.name, self._names, api.vocabulary)
            yield from manifest_checks.paging_problems(config, operation)
        elif config.bind:
            yield from manifest_checks.unused_bindings(config, list(api.operations.values()))
        if config.bind:
            yield from self._mappings_broken_by(entry)

    def _mappings_broken_by(self, binding: Inferred) -> Iterator[str]:
        """A mapping that gives an argument itself keeps it, so that argument cannot be bound."""
        api = self._api
        for address in api.operations if binding.address == WHOLE_API else [binding.address]:
            if provides := api.entries.get(address, {}).get("provides"):
                before = self._config(address, {"provides": provides})
                after = before.model_copy(update={"bind": before.bind | binding.as_written()["bind"]})
                known = set(manifest_checks.mapping_problems(before, api.operations[address], api.vocabulary))
                found = manifest_checks.mapping_problems(after, api.operations[address], api.vocabulary)
                yield from (problem for problem in found if problem not in known)

    def _config(self, address: str, keys: dict[str, object]) -> FullOperationConfig:
        """Return an operation's written config, with these mappings and all that is bound so far."""
        api, operation = self._api, self._api.operations[address]
        bind = api.entries[WHOLE_API].get("bind", {}) | api.entries.get(address, {}).get("bind", {})
        update = {"provides": FullOperationConfig.model_validate(keys).provides, "bind": bind}
        update |= {key: api.value(address, key) for key in ("effect", "idempotency_header")}
        return api.written.config_for(operation.method, operation.path).model_copy(update=update)

    @cached_property
    def _names(self) -> set[str]:
        return set(self._api.names.values())

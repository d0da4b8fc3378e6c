"""The limits that are kept in the reviewed catalog: `router.limits`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from router.config import limit_file
from router.controls import usage
from router.controls.mismatches import unmatched_limits
from router.facade.services import Services
from router.model.changes import Submission
from router.model.clock import to_micros
from router.model.errors import InvalidArguments
from router.model.governance import TotalUsage
from router.model.moments import Moment


class Limits:
    """The catalog's rate limits, budgets and totals. Those in `router.toml` apply as well."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def files(self, *, at: Moment | None = None) -> Mapping[str, str]:
        """Return the catalog's limits now, or at a revision or date, by file name. Empty until some are loaded."""
        return self._services.catalog.at(at).limit_files()

    def used(self, name: str | None = None) -> Sequence[TotalUsage]:
        """Return what each agent, user and run has used of each total, the fullest first within a total.

        With `name`, return what that agent, user, run or payee has used. Payees can only be looked up in this way.
        """
        services = self._services
        if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InvalidArguments("A name must be printable text.", hint="Give an agent, a user, a run or a payee.")
        rules = (*services.settings.limits, *services.catalog.current().limits)
        with services.database.read() as connection:
            return usage.used(connection, rules, name, to_micros(services.clock.now()), services.audit.pseudonym)

    def load(self, file: str | os.PathLike[str], *, actor: str | None = None) -> Submission:
        """Put a TOML file's `[[limits]]` in the place of all the catalog's. Outside `dev` that waits for review."""
        from router.ingest.publish.comparison import files_item

        settings, revision = self._services.settings, self._services.catalog.current()
        actor, files = self._services.require_actor(actor), limit_file.read(file)
        manifests = {version.api: version.manifest for version in revision.versions()}
        unmatched = unmatched_limits(limit_file.parse(files), settings, manifests)
        item = files_item("limits", revision.limit_files(), files)
        done = self._services.ingester.load_limits(files, actor=actor)
        self._services.refresh_search()
        items = done.items or ((item,) if item.changes else ())
        return replace(done, items=items, warnings=tuple(dict.fromkeys(found.message for found in unmatched)))

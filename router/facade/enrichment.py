"""Wires a language model to enrichment."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from router.agent.models import complete_text, model_name
from router.config.settings import DEV
from router.facade.services import Services
from router.ingest.notes.annotator import Annotator
from router.ingest.notes.enrichment import Enricher
from router.model.errors import AgentFailed, InvalidArguments, NotFound
from router.model.notes import EnrichReport
from router.model.results import Progress


def enrich(
    services: Services, api: str | Sequence[str] | None, model: Any, actor: str | None, progress: Progress | None
) -> EnrichReport:
    model, revision = _model(services, model), services.catalog.current()
    if not revision.number:
        raise NotFound("There is nothing to enrich: the catalog is empty.", hint="Run `router onboard SPEC` first.")
    names = revision.members if api is None else dict.fromkeys([api] if isinstance(api, str) else api)
    versions = [revision.require(name) for name in names]
    enricher = Enricher(
        annotator=Annotator(database=services.database, audit=services.audit, clock=services.clock, actor=actor),
        model=model_name(model),
        ask=partial(complete_text, model),
        in_force=services.settings.environment == DEV,
    )
    try:
        report = enricher.enrich(revision, versions, progress or (lambda *_: None))
    except AgentFailed:
        services.refresh_search()
        raise
    services.refresh_search()
    return report


def asker(services: Services, model: Any) -> Callable[[str, str], str]:
    """Return a function that puts one question to this model, or else to the configured one."""
    return partial(complete_text, _model(services, model))


def _model(services: Services, given: Any) -> Any:
    if given is None:
        return services.language_model()
    if not callable(getattr(given, "generate", None)):
        hint = "Pass a smolagents model, or none to use the one under [agent] in router.toml."
        raise InvalidArguments(f"A {type(given).__name__} is not a language model.", hint=hint)
    return given

"""A dry run: the request that a call would send. It asks no secret store and reserves nothing."""

from dataclasses import dataclass

from router.catalog import Entry
from router.controls import totals
from router.credentials import Credentials
from router.gateway import failures, gathering
from router.gateway.admission import Admission
from router.gateway.call import Call, Route
from router.gateway.continuing import Continuations
from router.gateway.idempotency import IdempotencyStore
from router.gateway.privacy import Privacy
from router.gateway.routing import Routing, check_call
from router.model.errors import InvalidArguments, RouterError
from router.model.results import Preview
from router.model.vocabulary import Capability


@dataclass(frozen=True)
class Previewer:
    """Takes a call as far as the gateway would before it records anything."""

    _routing: Routing
    _continuations: Continuations
    _admission: Admission
    _keys: IdempotencyStore
    _credentials: Credentials
    _privacy: Privacy

    def preview(self, call: Call) -> Preview:
        """Return the first request that the call would send."""
        target = call.access.resolve(call.name)
        check_call(call, target)
        if isinstance(target, Entry) and target.workflow:
            message = f"{target.operation.id} is a workflow, whose requests depend on its steps' replies."
            raise InvalidArguments(message, hint="Describe it to see its steps, and make a dry run of one of them.")
        call = self._privacy.resolve(call)
        if issuers := self._routing.issuers_to_gather(call):
            call = gathering.parts(call, issuers)[0]
        try:
            return self._privacy.preview(call, self._first_preview(self._keys.with_key(call), target))
        except RouterError as error:
            self._privacy.mask_error(call, error)
            raise

    def _first_preview(self, call: Call, target: Entry | Capability) -> Preview:
        errors = []
        waiting = None
        for route in self._continuations.routes(call, self._routing.routes(call, target)):
            try:
                preview = self._preview(call, route)
            except RouterError as error:
                if error.details.get("cause") == totals.CAUSE:
                    raise
                call.history.note_passed_over(route.entry.operation.id, error, route.why)
                errors.append(error)
                continue
            if route.writes or not preview.needs_approval:
                return preview
            waiting = waiting or preview
        if waiting is None:
            raise failures.for_all_providers(call, errors)
        return waiting

    def _preview(self, call: Call, route: Route) -> Preview:
        request = self._continuations.first_request(call, self._routing.authorize(call, route))
        over_total = self._admission.over_total(call, request)
        self._admission.check(call, route.entry)
        masked = self._credentials.plan(route.entry, call.caller).masked(request.prepared.request)
        return Preview(
            operation=route.entry.operation.id,
            why=route.why,
            needs_approval=request.needs_approval or over_total is not None,
            method=masked.method,
            url=masked.url(request.prepared.server),
            headers=dict(masked.headers),
            body=masked.body,
            over_total=over_total,
        )

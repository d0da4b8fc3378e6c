"""The catalog, onboarding and sync."""

from dataclasses import dataclass

from fastapi import Response
from pydantic import Field

from router.facade.submissions import Checked
from router.model.changes import Submission, SyncReport, VersionInfo
from router.model.moments import RevisionInfo
from router.model.results import Api, OnboardReport, Operation
from router.server.access import Admin, Staff, TheRouter
from router.server.rest import common
from router.server.rest.common import Body, Number, Page, Paging, Text, json_response

routes = common.routes("catalog")


class BareSpec(Body):
    spec: str | None = Field(default=None, description="The text of an OpenAPI document.")
    url: Text | None = Field(default=None, description="Below one of the server's `allowed_spec_urls`.")
    name: Text | None = None


class NewApi(BareSpec):
    manifest: str | None = Field(default=None, description="Its text. `spec` or `url` replaces its `spec` key.")
    request_grants: bool = Field(default=False, description="Ask the reviewer for the secrets that it lacks.")


class SyncRequest(Body):
    apis: list[Text] = Field(default_factory=list, description="By default, all.")


class Rollback(Body):
    api: Text | None = None
    to: Number | None = Field(default=None, description="The API's version; with no API, a revision.")


@dataclass(frozen=True)
class Draft:
    manifest: str
    """Its text, with comments."""


@routes.get("/apis", response_model=Page[Api])
def list_apis(router: TheRouter, _: Staff, page: Paging) -> Response:
    return page.of(router.apis())


@routes.get("/apis/{api}/versions", response_model=Page[VersionInfo])
def list_versions(router: TheRouter, _: Staff, api: Text, page: Paging) -> Response:
    return page.of(router.review.versions(api))


@routes.get("/catalog/operations", response_model=Page[Operation])
def list_operations(router: TheRouter, _: Staff, page: Paging, api: Text | None = None) -> Response:
    return page.of(router.operations(api))


@routes.get("/revisions", response_model=Page[RevisionInfo])
def list_revisions(router: TheRouter, _: Staff, page: Paging) -> Response:
    return page.read(router.review.history)


@routes.post("/submissions", response_model=OnboardReport)
def submit_api(router: TheRouter, who: Admin, body: NewApi) -> Response:
    """Onboard an API. Outside `dev` it waits for an approver."""
    given = body.manifest, body.spec, body.url, body.name
    return json_response(router.submissions.submit(*given, actor=who.name, request_grants=body.request_grants))


@routes.post("/submissions/check", response_model=Checked)
def check_submission(router: TheRouter, _: Admin, body: NewApi) -> Response:
    """What would be onboarded, or the errors. Nothing is stored."""
    given = body.manifest, body.spec, body.url, body.name
    return json_response(router.submissions.check(*given, request_grants=body.request_grants))


@routes.post("/submissions/draft", response_model=Draft)
def draft_manifest(router: TheRouter, _: Admin, body: BareSpec) -> Response:
    return json_response(Draft(router.submissions.draft(body.spec, body.url, body.name)))


@routes.post("/syncs", response_model=SyncReport)
def sync(router: TheRouter, who: Admin, body: SyncRequest | None = None) -> Response:
    return json_response(router.sync(*(body.apis if body else ()), actor=who.name))


@routes.get("/syncs", response_model=Page[SyncReport])
def list_syncs(router: TheRouter, _: Admin, page: Paging) -> Response:
    return page.read(router.sync_reports)


@routes.post("/rollbacks", response_model=Submission)
def roll_back(router: TheRouter, who: Admin, body: Rollback) -> Response:
    return json_response(router.review.rollback(body.api, to=body.to, actor=who.name))


@routes.post("/apis/{api}/retire", response_model=Submission)
def retire_api(router: TheRouter, who: Admin, api: Text) -> Response:
    return json_response(router.review.retire(api, actor=who.name))

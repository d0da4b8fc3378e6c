"""The IRIs of the catalog's nodes. They are permanent, since audit records hold them."""

from urllib.parse import quote

BASE = "urn:kg-api-router:"
CORE = f"{BASE}core#"


def api_iri(api: str) -> str:
    return f"{BASE}api:{quote(api, safe='')}"


def version_iri(api: str, number: int) -> str:
    return f"{api_iri(api)}@{number}"


def operation_iri(operation_id: str) -> str:
    return f"{BASE}operation:{quote(operation_id)}"


def domain_iri(name: str) -> str:
    """For a domain that a manifest names and the ontology does not define."""
    return f"{BASE}domain:{quote(name, safe='')}"

"""An API router for enterprise agents: find the right operation, govern the call, prove why."""

from typing import TYPE_CHECKING, Any

from router import _moved
from router.exact.typed import File
from router.model.caller import Caller
from router.model.errors import RouterError

if TYPE_CHECKING:
    from router.facade.catalog_file import CatalogFile
    from router.facade.router import Router
    from router.facade.toolbox import Toolbox

__all__ = ["Caller", "CatalogFile", "File", "Router", "RouterError", "Toolbox"]

_moved.install()


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `router --help` does not pay for the database layer.
    if name == "Router":
        from router.facade.router import Router

        return Router
    if name == "Toolbox":
        from router.facade.toolbox import Toolbox

        return Toolbox
    if name == "CatalogFile":
        from router.facade.catalog_file import CatalogFile

        return CatalogFile
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

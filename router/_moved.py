"""Keeps imports working for public classes whose module has moved since a release.

The first release had no `router.types`, so users import its classes from the modules that defined them.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from importlib.abc import Loader

_NEW_MODULES = {
    "router.facade.inventory": "router.admin.inventory",
    "router.ingest.problems": "router.ingest.publish.submissions",
    "router.ingest.linting": "router.ingest.authoring.lint",
    "router.facade.keys": "router.admin.keys",
    "router.model.files": "router.exact.typed",
    "router.facade.inventory.sheets": "router.admin.inventory",
}
"""Where each module that is gone has its classes now."""


class _Forwarder:
    """Stands in for a module that is gone, with the public names of the new one.

    It is a finder and a loader without their base classes, which are slow to import.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, cast("Loader", self), is_package=True) if name in _NEW_MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make the empty module."""

    def exec_module(self, module: ModuleType) -> None:
        new_module = import_module(_NEW_MODULES[module.__name__])
        vars(module).update({name: value for name, value in vars(new_module).items() if not name.startswith("_")})


def install() -> None:
    """Add the forwarder first, since Python would take a deleted package's leftover folder for an empty package."""
    sys.meta_path.insert(0, _Forwarder())

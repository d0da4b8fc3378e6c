"""Keeps imports working for public classes whose module has moved since a release.

The first release had no `router.types`, so users import its classes from the modules that defined them.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_MODULES = {
    "router.facade.inventory": "router.admin.inventory",
    "router.ingest.problems": "router.ingest.publish.submissions",
    "router.ingest.linting": "router.ingest.authoring.lint",
    "router.facade.keys": "router.admin.keys",
    "router.model.files": "router.exact.typed",
    "router.facade.inventory.sheets": "router.admin.inventory",
}
"""Where each module that is gone has its classes now."""


class _Forwarder(MetaPathFinder, Loader):
    """Stands in for a module that is gone, and reads each name from the new one."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _NEW_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(getattr, import_module(_NEW_MODULES[module.__name__]))


def install() -> None:
    """Add the forwarder last, so that Python asks it only about modules that it did not find."""
    sys.meta_path.append(_Forwarder())

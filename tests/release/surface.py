"""What users rely on, as words by subject. `python -m tests.release.surface` adds what is new to the pin.

A class is pinned under its public path. The first release had no `router.types` or `router.errors`, so its classes are
also pinned under the paths at which it defined them.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
import sys
import tempfile
import textwrap
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

import router
from router import adapters, testing, types
from router import errors as public_errors
from router.cli.app import build_app
from router.config.manifest import Manifest
from router.config.settings import McpSettings, Settings
from router.inference.pack_files import Pack
from router.model import errors
from router.model.events import EventKind
from router.server import mcp_tools
from router.server.app import create_app

PIN = Path(__file__).with_name("surface.txt")
_DOCUMENTED = [
    *(f"router.{name}" for name in router.__all__),
    *(f"router.adapters.{name}" for name in adapters.__all__),
    *(f"router.testing.{name}" for name in testing.__all__),
    "router.audit.verify_bundle",
    "router.credentials.Signing",
    "router.demo.SimulatedProviders",
    "router.model.clock.Clock",
    "router.model.compliance.Filters",
    "router.model.compliance.Scope",
    "router.model.inventory.Filters",
    "router.model.options.CallOptions",
    "router.types.CallContext",
    "router.types.InventoryFilters",
    "router.types.Paged",
]
"""What the manual tells users to import or pass. Whatever these hand out is followed."""
_CONSTRUCTED = (router.Caller, router.CatalogFile, router.File, adapters.Dispatcher, adapters.Reply)
_CONSTRUCTED += (testing.FakeProvider, testing.ScriptedModel)
_INTERNAL = {"AuditLog.append", "AuditLog.close", "AuditLog.commit", "AuditLog.keys", "AuditLog.write"}
_INTERNAL |= {"AuditLog.customers_of", "AuditLog.try_to_seal", "Finding.of", "Page.of"}
_INTERNAL |= {"AuditLog.signer", "Archive.of", "Archives.reader", "Archives.refuse_if_archived", "Archives.stubs"}


def keys(annotation, prefix=""):
    """Each key of a model, with dots between the levels."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + (field.alias or name)
            yield from keys(field.annotation, f"{prefix}{field.alias or name}.")
    for argument in get_args(annotation):
        yield from keys(argument, prefix)


def error_classes():
    return [one for one in vars(errors).values() if isinstance(one, type) and issubclass(one, errors.RouterError)]


def error_codes():
    return {one.code for one in error_classes()}


def commands(command=None, path="router"):
    command = command or get_command(build_app())
    yield path, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")


def _arguments(function):
    """A place is pinned as `0=name`, and being optional as `name?`, so that neither can be taken away."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    for place, one in enumerate(parameters):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield "**" if one.kind is one.VAR_KEYWORD else "*"
        else:
            name = one.name if one.default is one.empty else f"{one.name}?"
            yield name if one.kind is one.KEYWORD_ONLY else f"{place}={name}"


@cache
def _namespace(module_name):
    """A module's names, with those that it imports only for type checking."""
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), names)
    return names


def _instance_attributes(kind):
    """What `__init__` puts on `self`, each with the text of its annotation or of the class that it calls."""
    constructor = vars(kind).get("__init__")
    if dataclasses.is_dataclass(kind) or not inspect.isfunction(constructor):
        return
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(constructor)))):
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        for target in targets:
            if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                kind_node = getattr(node, "annotation", None) or getattr(node.value, "func", None)
                yield target.attr, kind_node.id if isinstance(kind_node, ast.Name) else None


def _members(kind):
    """Each name of a class, with its function if it has one, and the router's classes that it gives."""
    for base in (base for base in kind.__mro__ if base.__module__.startswith("router")):
        attributes = [*vars(base).get("__annotations__", {}).items(), *_instance_attributes(base)]
        members = [(name, None, annotation) for name, annotation in attributes]
        for name, member in vars(base).items():
            if isinstance(member, property):
                members.append((name, None, member.fget.__annotations__.get("return")))
            elif inspect.isfunction(function := getattr(member, "__func__", member)):
                members.append((name, function, function.__annotations__.get("return")))
        for name, function, annotation in members:
            if not name.startswith("_") and f"{kind.__name__}.{name}" not in _INTERNAL:
                yield name, function, _classes_in(annotation, base.__module__)


def _classes_in(annotation, module_name):
    if text := annotation if isinstance(annotation, str) else getattr(annotation, "__forward_arg__", ""):
        return _classes_in(eval(text, _namespace(module_name)), module_name)
    if isinstance(annotation, type) and not get_args(annotation):
        return [annotation] if annotation.__module__.startswith("router") else []
    arguments = () if get_origin(annotation) is Literal else get_args(annotation)
    return [kind for argument in arguments for kind in _classes_in(argument, module_name)]


def public_classes():
    """The documented classes, and every class that they hand out, at any depth."""
    documented = [_imported(path) for path in _DOCUMENTED]
    waiting = [one for one in documented if isinstance(one, type)] + error_classes()
    for function in filter(inspect.isfunction, documented):
        if function.__module__.startswith("router.audit"):
            waiting += _classes_in(function.__annotations__["return"], function.__module__)
    found = set()
    while waiting:
        if (kind := waiting.pop()) not in found:
            found.add(kind)
            for _, function, gives in _members(kind):
                # A result's helpers are pinned, but what only they return is the router's own business.
                if not (function and dataclasses.is_dataclass(kind)):
                    waiting += gives
    return found


def _class_subjects(path, kind):
    members = list(_members(kind))
    yield f"class {path}", [name for name, function, _ in members if not function]
    for name, function, _ in members:
        if function:
            yield f"def {path}.{name}", _arguments(function)


def _imported(path):
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return None


def _public_path(kind):
    modules = (types, public_errors, adapters, testing)
    exporting = (module.__name__ for module in modules if getattr(module, kind.__name__, None) is kind)
    return f"{next(exporting, kind.__module__)}.{kind.__name__}"


def _variables():
    source = "".join(file.read_text("utf-8") for file in Path(router.__file__).parent.rglob("*.py"))
    return re.findall(r'"(ROUTER_[A-Z_]*[A-Z])"', source)


def _fields(schema, document, prefix="", above=()):
    """The fields of a JSON body, with dots between the levels."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name not in above:
            yield from _fields(document["components"]["schemas"][name], document, prefix, (*above, name))
    for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from _fields(inner, document, prefix, above)
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from _fields(inner, document, f"{prefix}{name}.", above)


def _route_subjects(server):
    yield "paths", (route.path for route in server.routes if not getattr(route, "path", "/v1").startswith("/v1"))
    document = server.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route, (parameter["name"] for parameter in operation.get("parameters", ()))
            for part, message in (("body", operation.get("requestBody")), ("reply", operation["responses"].get("200"))):
                if schema := (message or {}).get("content", {}).get("application/json", {}).get("schema"):
                    yield f"{route} {part}", _fields(schema, document)


def _subjects(opened):
    for path in _DOCUMENTED:
        if (one := _imported(path)) is not None:
            is_called = inspect.isfunction(one) or one in _CONSTRUCTED
            yield f"import {path}", _arguments(one) if is_called else ()
    paths = {subject.removeprefix("class ") for subject in pinned() if subject.startswith("class ")}
    for path in paths | set(map(_public_path, public_classes())):
        if isinstance(kind := _imported(path), type):
            yield from _class_subjects(path, kind)
    yield "errors", error_codes()
    yield "settings", keys(Settings)
    yield "variables", _variables()
    yield "manifest", keys(Manifest)
    yield "pack", keys(Pack)
    yield "events", get_args(EventKind)
    for path, command in commands():
        yield path, (flag for one in command.params for flag in one.opts if flag.startswith("-"))
    yield from _route_subjects(create_app(opened))
    for tool in mcp_tools.listed(McpSettings(graph_tools=True)):
        yield f"mcp {tool.name}", tool.input_schema["properties"]


def current(opened):
    surface = defaultdict(set)
    for subject, words in _subjects(opened):
        surface[subject].update(words)
    return dict(surface)


def pinned():
    lines = (line.partition(":") for line in PIN.read_text().splitlines())
    return {subject: set(words.split()) for subject, _, words in lines}


def lost(before, now):
    """An argument that has become optional is still there."""
    gone = [subject for subject in before if subject not in now]
    for subject in before.keys() & now.keys():
        gone += [f"{subject}: {word}" for word in before[subject] if not {word, f"{word}?"} & now[subject]]
    return sorted(gone)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, router.Router.open(home, variables=False) as opened:
        merged = current(opened)
    for subject, words in pinned().items():
        merged.setdefault(subject, set()).update(words)
    PIN.write_text("".join(" ".join([f"{subject}:", *sorted(merged[subject])]) + "\n" for subject in sorted(merged)))

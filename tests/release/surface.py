"""What users rely on, as words by subject. `python -m tests.release.surface` adds what is new to the pin."""

import dataclasses
import inspect
import re
import tempfile
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from typer.main import get_command

import router
from router import adapters
from router.cli.app import app
from router.client import RemoteRouter
from router.model import errors
from router.model.manifest import Manifest
from router.model.options import CallOptions
from router.model.settings import Settings
from router.server import mcp_tools
from router.server.app import create_app

PIN = Path(__file__).with_name("surface.txt")
_PACKAGES = ("model", "facade", "audit", "client", "compliance", "policy", "ingest")
_INTERNAL = {"AuditLog.append", "AuditLog.close", "AuditLog.commit", "AuditLog.write", "Finding.of", "Page.of"}


def keys(annotation, prefix=""):
    """Each key of a model, with dots between the levels."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + (field.alias or name)
            yield from keys(field.annotation, f"{prefix}{field.alias or name}.")
    for argument in get_args(annotation):
        yield from keys(argument, prefix)


def error_codes():
    return {one.code for one in vars(errors).values() if isinstance(one, type) and issubclass(one, errors.RouterError)}


def commands(command=None, path="router"):
    command = command or get_command(app)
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


def _classes():
    """By name, since an annotation may name a class that is imported only for type checking."""
    root, found = Path(router.__file__).parent, defaultdict(list)
    for file in (file for package in _PACKAGES for file in sorted((root / package).rglob("*.py"))):
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for one in vars(import_module(name)).values():
            if isinstance(one, type) and one.__module__ == name:
                found[one.__name__].append(one)
    return found


def _members(kind):
    """Each public name, with its function if it has one, and the annotation of what it gives."""
    for base in (base for base in kind.__mro__ if base.__module__.startswith("router")):
        for name, annotation in vars(base).get("__annotations__", {}).items():
            yield name, None, annotation
        for name, member in vars(base).items():
            if isinstance(member, property):
                yield name, None, member.fget.__annotations__.get("return")
            elif inspect.isfunction(function := getattr(member, "__func__", member)):
                yield name, function, function.__annotations__.get("return")


def _named(annotation, classes):
    if isinstance(annotation, type):
        return [annotation] if annotation.__module__.startswith("router") else []
    if text := annotation if isinstance(annotation, str) else getattr(annotation, "__forward_arg__", ""):
        return [classes[word][0] for word in re.findall(r"\w+", text) if word in classes]
    return [kind for argument in get_args(annotation) for kind in _named(argument, classes)]


def _objects():
    """The exported classes, and every class that they hand out, at any depth."""
    classes, seen = _classes(), set()
    waiting = [*(getattr(router, name) for name in router.__all__), RemoteRouter, CallOptions]
    waiting += [adapters.Dispatcher, adapters.Reply]
    while waiting:
        if (kind := waiting.pop()) in seen:
            continue
        seen.add(kind)
        for name, function, gives in _members(kind):
            if not name.startswith("_") and f"{kind.__name__}.{name}" not in _INTERNAL:
                yield (
                    (f"def {kind.__name__}.{name}", _arguments(function))
                    if function
                    else (f"class {kind.__name__}", [name])
                )
                # A result's helpers are pinned, but what only they return is the router's own business.
                if not (function and dataclasses.is_dataclass(kind)):
                    waiting += _named(gives, classes)


def _subjects(opened):
    yield "exports router", router.__all__
    yield "exports router.adapters", adapters.__all__
    for one in (router.Caller, router.File, *(getattr(adapters, name) for name in adapters.__all__)):
        yield f"def {one.__name__}", _arguments(one)
    yield from _objects()
    yield "errors", error_codes()
    yield "settings", keys(Settings)
    yield "manifest", keys(Manifest)
    for path, command in commands():
        yield path, (flag for one in command.params for flag in one.opts if flag.startswith("-"))
    server = create_app(opened)
    yield "paths", (route.path for route in server.routes if not getattr(route, "path", "/v1").startswith("/v1"))
    for path, methods in server.openapi()["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", (one["name"] for one in operation.get("parameters", ()))
    for tool in mcp_tools.listed():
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

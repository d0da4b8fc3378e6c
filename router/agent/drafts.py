"""Reads the function that a model wrote for a workflow. The code is only parsed here."""

import ast
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from router.agent.values import as_data
from router.model.errors import InvalidArguments

_LONGEST = 20_000
_BLOCK = re.compile(r"<code>(.*?)(?:</code>|\Z)|```(?:python|py)?\n(.*?)```", re.DOTALL)
_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "str": ("string", (str,)),
    "int": ("integer", (int,)),
    "Decimal": ("number", (Decimal, int)),
    "bool": ("boolean", (bool,)),
}
_SHAPE = "Write imports, `def run(...)` with a docstring, and then one call of `run` with this run's values by keyword."


class Refused(Exception):
    """A draft is not accepted. The reason goes to the model, so it quotes no value that the model has not seen."""


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A function of typed inputs, and the values that they had in the run."""

    code: str
    """What would be saved: without comments, and without the call that gives `example`."""
    description: str
    inputs: dict[str, Any]
    """A JSON Schema."""
    example: dict[str, Any]


def read_draft(reply: str) -> Draft:
    """Return the draft in a model's reply, or raise Refused."""
    block = _BLOCK.search(reply)
    text = (block[1] or block[2] or "" if block else reply).strip()
    if len(text) > _LONGEST:
        raise Refused(f"The code is longer than {_LONGEST:,} characters.")
    try:
        *definitions, last = ast.parse(text).body or [ast.Pass()]
        code = ast.unparse(ast.Module(definitions, [])) + "\n"
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused(f"The code is not valid Python. {_SHAPE}") from None
    function = next((node for node in definitions if isinstance(node, ast.FunctionDef) and node.name == "run"), None)
    call = last.value if isinstance(last, ast.Expr) else None
    if not (function and isinstance(call, ast.Call) and ast.unparse(call.func) == "run") or call.args:
        raise Refused(_SHAPE)
    if not (description := ast.get_docstring(function)):
        raise Refused("`run` has no docstring. Say in one sentence what question it answers.")
    example = {keyword.arg or "": _literal(keyword.value) for keyword in call.keywords}
    return Draft(code=code, description=description, inputs=_inputs(function, example), example=example)


def _inputs(function: ast.FunctionDef, example: dict[str, Any]) -> dict[str, Any]:
    signature = function.args
    if signature.vararg or signature.kwarg or signature.posonlyargs or signature.defaults or any(signature.kw_defaults):
        raise Refused("The inputs of `run` must be plain named parameters, without defaults.")
    parameters = [*signature.args, *signature.kwonlyargs]
    if example.keys() != {parameter.arg for parameter in parameters}:
        raise Refused("The last line must give each input of `run` by keyword, and nothing else.")
    used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
    if unused := sorted(example.keys() - used):
        raise Refused(f"The input `{unused[0]}` is never used.")
    properties = {parameter.arg: _schema(parameter, example[parameter.arg]) for parameter in parameters}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _schema(parameter: ast.arg, value: Any) -> dict[str, Any]:
    written = ast.unparse(parameter.annotation) if parameter.annotation else ""
    listed = re.fullmatch(r"list\[(\w+)\]", written)
    if not (known := _TYPES.get(listed[1] if listed else written)):
        raise Refused(f"Give `{parameter.arg}` one of the types {', '.join(_TYPES)}, or a list of one of them.")
    name, kinds = known
    if bool(listed) != isinstance(value, list) or any(type(one) not in kinds for one in (value if listed else [value])):
        raise Refused(f"The value given for `{parameter.arg}` is not of its type.")
    return {"type": "array", "items": {"type": name}} if listed else {"type": name}


def _literal(node: ast.expr) -> Any:
    try:
        if isinstance(node, ast.List):
            return [_literal(item) for item in node.elts]
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Decimal" and len(node.args) == 1:
            return as_data(Decimal(str(ast.literal_eval(node.args[0]))))
        return as_data(ast.literal_eval(node))
    except (ValueError, TypeError, ArithmeticError, InvalidArguments):
        raise Refused("The values in the last line must be written out, not computed.") from None

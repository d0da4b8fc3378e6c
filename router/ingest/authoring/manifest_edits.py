"""Sets keys in a manifest's text and leaves the rest as it was written, which loading and dumping it would not."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from router.exact import exactjson
from router.ingest.authoring.manifest_text import yaml_lines
from router.model.errors import InvalidSpec
from router.openapi import parse_document

_COMMENT = re.compile(r"(?:^|(?<=\s))#.*", re.MULTILINE)


def with_keys(text: str, keys: Mapping[str, Any]) -> str:
    """Return a manifest with these top-level keys set. Raises ValueError if anything else would change with them."""
    expected = parse_document(text.encode(), "the manifest") | dict(keys)
    try:
        for key, value in keys.items():
            text = _with_key(text, key, value)
        if yaml.compose(text, yaml.BaseLoader) and parse_document(text.encode(), "the manifest") == expected:
            return text
    except yaml.YAMLError:
        pass
    raise ValueError(f"its manifest shares values through YAML anchors, so set {', '.join(keys)} there by hand")


def with_blocks(text: str, keys: Mapping[str, Any]) -> str:
    """Return a manifest with these top-level keys set, each as a block of lines. Comments inside such a key are lost.

    A manifest in JSON, or with anchors, is written anew.
    """
    expected = parse_document(text.encode(), "the manifest") | dict(keys)
    with suppress(yaml.YAMLError, InvalidSpec):
        for key, value in keys.items():
            block = "\n".join(yaml_lines({key: value}))
            root: Any = yaml.compose(text, yaml.BaseLoader)
            pair = next((pair for pair in root.value if pair[0].value == key), None)
            start, end = (pair[0].start_mark.index, _end(text, *pair)) if pair else (0, 0)
            text = text[:start] + block + text[end:] if pair else f"{text.rstrip()}\n{block}\n"
        if parse_document(text.encode(), "the manifest") == expected:
            return text
    return "\n".join([*yaml_lines(expected), ""])


def _with_key(text: str, key: str, value: Any) -> str:
    root: Any = yaml.compose(text, yaml.BaseLoader)
    entry = f'"{key}": {exactjson.text(value)}' if root.flow_style else next(yaml_lines({key: value}))
    indent = " " * root.value[0][0].start_mark.column
    for name, old in root.value:
        if name.value == key:
            start, end = name.start_mark.index, _end(text, name, old)
            # The comments among the items of a list move above its key.
            comments = _COMMENT.findall(text[start:end]) if isinstance(old, yaml.CollectionNode) else []
            return text[:start] + "".join(f"{comment}\n{indent}" for comment in comments) + entry + text[end:]
    if root.flow_style:
        end = _end(text, *root.value[-1])
        return f"{text[:end]},\n{indent}{entry}{text[end:]}"
    # A new key goes after the plain keys at the top, and so above `operations` and its comment.
    last = root.value[0]
    for pair in root.value:
        if not (isinstance(pair[1], yaml.ScalarNode) or pair[1].flow_style):
            break
        last = pair
    end = f"{text}\n".index("\n", _end(text, *last))
    return f"{text[:end]}\n{indent}{entry}{text[end:]}"


def _end(text: str, name: Any, value: Any) -> int:
    """Return where a key's value ends. The parser counts what follows a block as a part of it."""
    while isinstance(value, yaml.CollectionNode) and not value.flow_style:
        value = value.value[-1][1] if isinstance(value, yaml.MappingNode) else value.value[-1]
    if value.end_mark.index < name.end_mark.index:
        # An alias has the position of its anchor.
        return f"{text}\n".index("\n", name.end_mark.index)
    return len(text[: value.end_mark.index].rstrip())

"""Data to XML, as a schema's `xml` keywords direct."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from router.openapi.lenient import Node, as_flag, as_mapping, as_text
from router.openapi.plain import to_text
from router.openapi.shapes import Shapes
from router.openapi.validation import refuse

_NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d][\w.-]*)?")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_xml(value: Any, schema: Any, shapes: Shapes) -> str:
    shape = shapes.of(schema)
    name = as_text(as_mapping(shape.keywords.get("xml")).get("name")) or shape.name
    if not name:
        raise refuse("body", "the spec names no root element, so give the XML as text")
    holder = Element("holder")
    _add(holder, name, value, schema, shapes, is_root=True)
    return tostring(holder[0], encoding="unicode")


def _add(parent: Element, name: str, value: Any, schema: Any, shapes: Shapes, is_root: bool = False) -> None:
    keywords = shapes.of(schema).keywords
    xml = as_mapping(keywords.get("xml"))
    node_type = xml.get("nodeType")
    if isinstance(value, list):
        if is_root or as_flag(xml.get("wrapped")) or node_type == "element":
            parent, name = _element(parent, name, xml), as_text(xml.get("name")) or name
        for item in value:
            _add(parent, name, item, keywords.get("items"), shapes)
    elif isinstance(value, dict):
        element, members = _element(parent, name, xml), shapes.members(schema)
        _refuse_shadows(value, members, shapes)
        # XML schemas fix the order of elements, and the spec's order is the best evidence of it.
        for key in dict.fromkeys([*members, *value]):
            if value.get(key) is not None:
                _add(element, key, value[key], members.get(key), shapes)
    elif not is_root and (as_flag(xml.get("attribute")) or node_type == "attribute"):
        parent.set(_qualified(name, xml), _content(value))
        if xml.get("prefix"):
            _declare(parent, xml)
    elif not is_root and node_type in ("text", "cdata"):
        parent.text = _content(value)
    else:
        _element(parent, name, xml).text = _content(value)


def _refuse_shadows(value: Node, members: Node, shapes: Shapes) -> None:
    """Refuse an undeclared key that would be written under a declared member's XML name, as a second value for it."""
    undeclared = {key.rpartition(":")[2].casefold(): key for key in value if key not in members}
    for member, schema in members.items() if undeclared else ():
        xml_name = as_text(as_mapping(shapes.of(schema).keywords.get("xml")).get("name"))
        if xml_name and (key := undeclared.get(xml_name.casefold())):
            raise refuse(f"body.{key}", f"this is the XML name of `{member}`, so give the value under that key")


def _element(parent: Element, name: str, xml: Node) -> Element:
    element = SubElement(parent, _qualified(name, xml))
    _declare(element, xml)
    return element


def _declare(element: Element, xml: Node) -> None:
    if namespace := as_text(xml.get("namespace")):
        element.set(f"xmlns:{as_text(xml.get('prefix'))}".removesuffix(":"), namespace)


def _qualified(name: str, xml: Node) -> str:
    qualified = f"{as_text(xml.get('prefix'))}:{as_text(xml.get('name')) or name}".removeprefix(":")
    if not _NAME.fullmatch(qualified):
        raise refuse(f"body.{name}", "it is not a legal XML name")
    return qualified


def _content(value: Any) -> str:
    if _FORBIDDEN.search(text := to_text(value)):
        raise refuse("body", "XML cannot hold control characters")
    return text

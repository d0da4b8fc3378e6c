"""Works out how a list continues, from the names of a read's arguments, reply fields and reply headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from router.inference.api import Api, Inferred
from router.inference.fields import PLAIN_KEY, Field, folded
from router.meaning.words import words_of
from router.openapi import OperationSpec
from router.openapi.lenient import as_text

# These patterns match a whole name, in lower case and without its punctuation.
_CURSOR_ARGUMENT = re.compile(
    r"(page|paging|pagination|next|nextpage|start|after|xms)?(cursor|marker|continuation(token|key)?)"
    r"|(page|paging|pagination|next|nextpage|skip|cursor|offset|start|after|scroll|batch)(token|key|pointer)"
    r"|next(page)?(id)?|scrollid|bookmark|continue|pageafter"
)
_MAYBE_CURSOR_ARGUMENT = re.compile(r"after|page|offset|start|from|token|startingafter|startafter|position")
_LAST_ID_ARGUMENT = re.compile(r"start(ing)?after(id)?|after[a-z]*id|sinceid|last(seen)?id")
_PAGE_ARGUMENT = re.compile(r"(paging|pagination|current|start|filter|query)?page(number|num|no|nr|index)?")
_OFFSET_ARGUMENT = re.compile(r"(page|paging|pagination|start|results?)?offset|skip(count)?|start(index|at|row|record)")
_MAYBE_OFFSET_ARGUMENT = re.compile(r"start|from|first(result)?")
_SIZE_ARGUMENT = re.compile(r".*(limit|size|perpage)|count|top|take|rows|num|max(results|items|records|count)?")
_NEXT = re.compile(
    r"(odata|x)?next(page|results?|records)?(link|url|uri|href|path|cursor|token|marker|key|pointer|offset|id)?"
)
_CURSOR_FIELD = re.compile(r"(x|xms)?(next|end|after|paging|pagination)?(page)?(cursor|continuation(token|key)?)|after")
_MORE = re.compile(r"(has|is)?more(results|items|pages|data|records)?(available)?|hasnext(page)?|istruncated")
_TOTAL_PAGES = re.compile(r"total(numberof)?pages?(count)?|pagecount|(numberof|num|nb)pages|lastpage")
_TOTAL_ITEMS = re.compile(r"total(count|items|results|records|elements|entries|rows|transactions)?|itemcount")
_ABOUT_PAGES = re.compile(
    r"links?|(response|result|list)?meta(data)?|pag(e|es|ing|ination|er|einfo|edetails)|cursors?|(next|result)(page|info)?"
)
_BESIDE_THE_LIST = re.compile(
    r".*(links|errors|warnings)|include[ds]|facets|sort(s|by)?|filters?|aggregations|schemas|_?expand|validations"
)
_THE_LIST = re.compile(r"data|items|results?|records|values?|content|entries|elements|list|objects|resources|rows|hits")

_SAYS_LINK = re.compile(r"\b(url|uri|link|href)s?\b", re.IGNORECASE)
_SAYS_LINK_HEADER = re.compile(r"\blink[`'\"*]* (response |http )?header|rel=.?next", re.IGNORECASE)
_SAYS_LAST_ID = re.compile(r"\bid\b[^.]{0,60}\blast\b|\blast\b[^.]{0,40}\bid\b", re.IGNORECASE)
_SAYS_PAGE = re.compile(r"(the )?page (number|index)\b", re.IGNORECASE)
_SAYS_SKIP = re.compile(r"offset|\bskip|\bindex\b|pagina", re.IGNORECASE)
_SAYS_NO_ITEM_COUNT = re.compile(
    r"time ?zone|\butc\b|\bbytes?\b|\bseconds\b|\bminutes\b|\bpages to skip|\bpage (number|index)\b", re.IGNORECASE
)
_SAYS_FROM_ZERO = re.compile(
    r"\b(zero|0)[- ](based|indexed|relative)|(start|begin)\w* (at|from|with) (page )?.?(0|zero)\b"
    r"|first page is .?(0|zero)\b|\(0\.\.",
    re.IGNORECASE,
)
_SAYS_FROM_ONE = re.compile(r"\b(one|1)[- ](based|indexed)|(start|begin)\w* (at|from|with) .?(1|one)\b", re.IGNORECASE)
_GROUP = re.compile(r"^\w*(options|criteria|request|params|pageable|paginate)[._\[]", re.IGNORECASE)
"""The name of a group of parameters, as in `searchCriteria[currentPage]`."""
_DEEPEST = 3
_MOST_FIELDS = 200


class _Argument(NamedTuple):
    name: str
    """As a manifest writes it."""
    key: str
    schema: Any
    description: str

    @property
    def is_number(self) -> bool:
        return any(kind in str(self.schema.get("type")) for kind in ("integer", "number"))


class _Finding(NamedTuple):
    rule: dict[str, Any]
    evidence: str


@dataclass
class _Reply:
    """The parts of a reply's schema that bear on paging. Operations with one schema share one."""

    root: Field

    @cached_property
    def fields(self) -> list[Field]:
        return _outside_lists(self.root)

    @cached_property
    def markers(self) -> list[Field]:
        """The single values that may describe the page, as those of a nested resource do not."""
        return [
            field
            for field in self.fields
            if not field.is_list and field.parent and (field.depth == 1 or _is_envelope(field.parent))
        ]

    @cached_property
    def lists(self) -> list[Field]:
        """The lists that may hold the items."""
        return [
            field
            for field in self.fields
            if field.is_list
            and not _BESIDE_THE_LIST.fullmatch(folded(field.name))
            and not any("." in step.name for step in (field, *field.ancestors))
            and not any(_describes_pages(above) for above in field.ancestors[:-1])
        ]

    @cached_property
    def next_values(self) -> list[Field]:
        """The fields whose name says that they lead to the next page."""
        found = []
        for field in self.markers:
            if _NEXT.fullmatch(folded(field.name)) and "boolean" not in field.types:
                inner = [child for child in field.children.values() if _points_to_next_page(child)]
                found += inner if field.children else [field]
        return found

    def marker(self, pattern: re.Pattern[str], *types: str) -> Field | None:
        named = (field for field in self.markers if pattern.fullmatch(folded(field.name)))
        return next((field for field in named if not set(types).isdisjoint(field.types)), None)


def infer_pagination(api: Api) -> Iterator[Inferred]:
    """Yield `pagination` for each read whose reply has one evident list and a way to ask for more of it."""
    replies: dict[int, _Reply] = {}
    for address, operation in api.operations.items():
        if not (operation.reply and api.reads(address) and api.is_open(address, "pagination")):
            continue
        root = api.reply(operation)
        reply = replies.setdefault(id(root), _Reply(root))
        if not (root.is_list or reply.lists) or not (items := _items(reply, operation)):
            continue
        arguments = [argument for argument in _arguments(api, operation) if not _is_bound(api, address, argument)]
        headers = _reply_headers(operation)
        found = (
            _by_cursor(reply, arguments, headers)
            or _by_link(reply, operation, headers)
            or _by_last_id(items, arguments)
            or _by_count(reply, arguments)
        )
        if found is None:
            continue
        rule = dict(found.rule)
        if items is not root:
            rule["items"] = ".".join(step.name for step in reversed((items, *items.ancestors[:-1])))
        if rule["style"] != "link" and (more := reply.marker(_MORE, "boolean")):
            rule["more"] = more.path
        place = f"The reply lists `{rule['items']}`" if "items" in rule else "The reply is a list"
        yield Inferred(address, "pagination", rule, f"{place}, and {found.evidence}.")


def _outside_lists(root: Field) -> list[Field]:
    """Return the fields near a root that have one value in a message, shallowest first."""
    found = [root]
    for field in found:
        if not field.is_list and field.depth < _DEEPEST and len(found) < _MOST_FIELDS:
            found += field.children.values()
    return found[1:]


def _describes_pages(field: Field) -> bool:
    return bool(_ABOUT_PAGES.fullmatch(folded(field.name))) and folded(field.name) not in ("result", "page")


def _is_envelope(field: Field) -> bool:
    """Say whether an object wraps or describes a page."""
    return bool(_ABOUT_PAGES.fullmatch(folded(field.name))) or (
        field.depth == 1 and not _is_resource(field) and any(child.is_list for child in field.children.values())
    )


def _is_resource(field: Field) -> bool:
    """Say whether an object is one thing with an identifier, whose lists are only its attributes."""
    ids = [child.words for child in field.children.values() if child.words[-1:] == ("id",) and not child.is_list]
    own_ids = [words for words in ids if not {"request", "trace", "correlation", "next", "last", "first"} & set(words)]
    return bool(own_ids) and len(field.children) > 4


def _points_to_next_page(field: Field) -> bool:
    return folded(field.name) in ("href", "url", "uri", "link", "after", "cursor", "token", "offset", "startingafter")


def _items(reply: _Reply, operation: OperationSpec) -> Field | None:
    """Return the list that the pages divide, or None if that is not evident."""
    if reply.root.is_list:
        return reply.root
    segments = [segment for segment in operation.path.split("/") if segment and "{" not in segment]
    path_words = {word for segment in segments[-2:] for word in words_of(segment)}
    last_words = set(words_of(segments[-1])) if segments else set()

    def is_named_by(field: Field, words: set[str]) -> bool:
        return bool(field.words) and set(field.words) <= words

    def is_attribute(field: Field) -> bool:
        """Say whether a list only describes one thing, as the lines of an address do."""
        is_named = _THE_LIST.fullmatch(folded(field.name)) or is_named_by(field, last_words)
        if not is_named and field.depth > 1 and (operation.path.endswith("}") or not field.children):
            return True
        return any(map(_is_resource, field.ancestors[1:] if is_named else field.ancestors))

    candidates = [field for field in reply.lists if not is_attribute(field)]
    described = reply.next_values[0].ancestors[:-1] if reply.next_values else ()

    def rank(field: Field) -> tuple[int, ...]:
        return (
            field.parent in described,
            any(is_named_by(step, last_words) for step in (field, *field.ancestors)),
            bool(_THE_LIST.fullmatch(folded(field.name))),
            -field.depth,
            bool(field.children),
            is_named_by(field, path_words),
            # A statement's booked entries fill its pages, and the pending ones are few.
            field.words == ("booked",),
        )

    best, *others = sorted(candidates, key=rank, reverse=True) or [reply.root]
    return best if candidates and not (others and rank(others[0]) == rank(best)) else None


def _arguments(api: Api, operation: OperationSpec) -> Iterator[_Argument]:
    for parameter in operation.parameters:
        if parameter.location in ("query", "header"):
            key = folded(_GROUP.sub("", parameter.name))
            yield _Argument(parameter.argument, key, parameter.schema, parameter.description)
    if operation.body:
        for field in _outside_lists(api.body(operation)):
            steps = (field, *field.ancestors)
            is_plain = all(PLAIN_KEY.fullmatch(step.name) for step in steps)
            if is_plain and field.depth <= 2 and not field.is_list and not field.children:
                yield _Argument(field.path, folded(field.name), field.shape.keywords, field.description)


def _is_bound(api: Api, address: str, argument: _Argument) -> bool:
    return api.value(address, f"bind.{argument.name}") is not None


def _reply_headers(operation: OperationSpec) -> list[str]:
    assert operation.reply
    mapping = operation.context.resolver.mapping
    headers = mapping(mapping(operation.responses.get(operation.reply.status)).get("headers"))
    return [name for name in headers if re.fullmatch(r"[A-Za-z0-9_.-]+", name)]


def _named(arguments: list[_Argument], pattern: re.Pattern[str]) -> list[_Argument]:
    return [argument for argument in arguments if pattern.fullmatch(argument.key)]


def _is_link(field: Field) -> bool:
    """Say whether a field that leads to the next page holds a URL, and not a cursor or a number."""
    assert field.parent
    keywords, key = field.shape.keywords, folded(field.name)
    if key.endswith(("link", "url", "uri", "href", "path")) or as_text(keywords.get("format")).startswith("ur"):
        return True
    if key not in ("next", "nextpage") or {"integer", "number"} & set(field.types):
        return False
    if as_text(keywords.get("example")).startswith(("http", "/")) or folded(field.parent.name) in ("link", "links"):
        return True
    return bool(_SAYS_LINK.search(field.description))


def _by_cursor(reply: _Reply, arguments: list[_Argument], headers: list[str]) -> _Finding | None:
    """Find an argument that takes what a field or a header of the reply gives."""
    evident = _named(arguments, _CURSOR_ARGUMENT)
    possible = [argument for argument in _named(arguments, _MAYBE_CURSOR_ARGUMENT) if not argument.is_number]
    if not (evident or possible):
        return None
    leading = [field for field in reply.next_values if not _is_link(field)]
    texts = [field for field in reply.markers if not field.children and "boolean" not in field.types]
    cursors = [field for field in texts if _CURSOR_FIELD.fullmatch(folded(field.name))]
    for argument in (*evident, *possible):
        namesakes = [field for field in texts if folded(field.name) == argument.key and argument in evident]
        fields = sorted([*leading, *cursors, *namesakes], key=lambda field: folded(field.name) != f"next{argument.key}")
        rule = {"style": "cursor", "argument": argument.name}
        # Beside a next link, a field that only shares the argument's name is likely to echo the request.
        if fields and (leading or not reply.next_values):
            return _Finding(rule | {"next": fields[0].path}, f"`{argument.name}` takes its `{fields[0].path}`")
        for header in headers:
            is_cursor = _NEXT.fullmatch(folded(header)) or _CURSOR_FIELD.fullmatch(folded(header))
            if is_cursor and not _is_link_header(header):
                return _Finding(rule | {"next_header": header}, f"`{argument.name}` takes its header `{header}`")
    return None


def _is_link_header(name: str) -> bool:
    return bool(_NEXT.fullmatch(folded(name))) and folded(name).endswith(("link", "url", "uri"))


def _by_link(reply: _Reply, operation: OperationSpec, headers: list[str]) -> _Finding | None:
    if link := next(filter(_is_link, reply.next_values), None):
        return _Finding({"style": "link", "next": link.path}, f"its `{link.path}` is the next page's URL")
    if header := next(filter(_is_link_header, headers), None):
        return _Finding({"style": "link", "next_header": header}, f"its header `{header}` is the next page's URL")
    if "link" in map(str.lower, headers) or _SAYS_LINK_HEADER.search(operation.description):
        return _Finding({"style": "link"}, "the spec gives it a `Link` header")
    return None


def _by_last_id(items: Field, arguments: list[_Argument]) -> _Finding | None:
    """Find an argument that takes the id of the last item."""
    described = [
        argument
        for argument in _named(arguments, _CURSOR_ARGUMENT) + _named(arguments, _MAYBE_CURSOR_ARGUMENT)
        if _SAYS_LAST_ID.search(argument.description)
    ]
    # An id that bounds a list continues it only in one order of sorting, so a page number is the safer way.
    named = [] if _named(arguments, _PAGE_ARGUMENT) else _named(arguments, _LAST_ID_ARGUMENT)
    if not (candidates := described or named):
        return None
    argument = candidates[0]
    if _is_newest_first(arguments) and not described and not argument.key.startswith("start"):
        earlier = argument.key.replace("after", "before").replace("since", "before")
        if not (opposites := [other for other in arguments if other.key == earlier]):
            return None
        argument = opposites[0]
    own_ids = (("id",), (*items.words[-1:], "id"))
    identifier = next((child for child in items.children.values() if child.words in own_ids), None)
    if identifier is None:
        return None
    path = identifier.path.replace("[]", "[-1]")
    rule = {"style": "cursor", "argument": argument.name, "next": path}
    return _Finding(rule, f"`{argument.name}` takes the `{identifier.name}` of the last item")


def _is_newest_first(arguments: list[_Argument]) -> bool:
    return any(as_text(argument.schema.get("default")).lower() in ("desc", "descending") for argument in arguments)


def _by_count(reply: _Reply, arguments: list[_Argument]) -> _Finding | None:
    """Find an argument that numbers the pages, or that counts the items to skip."""
    total = reply.marker(_TOTAL_ITEMS, "integer")
    # A bare `total` in a reply that is about money may be a sum.
    is_count = total and (
        folded(total.name) != "total" or not re.search("amount|sum|balance", total.description.lower())
    )
    totals = {"total_items": total.path} if total and is_count else {}
    has_size = bool(_named(arguments, _SIZE_ARGUMENT))
    misnamed = [argument for argument in _named(arguments, _OFFSET_ARGUMENT) if _SAYS_PAGE.match(argument.description)]
    for argument in _named(arguments, _PAGE_ARGUMENT) + misnamed:
        if _counts(argument):
            if pages := reply.marker(_TOTAL_PAGES, "integer", "number"):
                totals = {} if folded(pages.name) == "lastpage" and _starts_at_zero(argument) else totals
                totals = totals or {"total_pages": pages.path}
            first = {"first_page": 0} if _starts_at_zero(argument) else {}
            rule = {"style": "page", "argument": argument.name, **first, **totals}
            return _Finding(rule, f"`{argument.name}` numbers its pages from {0 if first else 1}")
    described = [
        argument
        for argument in _named(arguments, _MAYBE_OFFSET_ARGUMENT)
        if has_size and argument.is_number and _SAYS_SKIP.search(argument.description)
    ]
    for argument in _named(arguments, _OFFSET_ARGUMENT) + described:
        from_one = _lowest(argument) == "1" or _SAYS_FROM_ONE.search(argument.description)
        if _counts(argument) and not from_one and not _SAYS_NO_ITEM_COUNT.search(argument.description):
            rule = {"style": "offset", "argument": argument.name, **totals}
            return _Finding(rule, f"`{argument.name}` is the number of items to skip")
    return None


def _counts(argument: _Argument) -> bool:
    """Say whether an argument takes a number, which a spec may declare as text."""
    if argument.is_number:
        return True
    is_text = argument.schema.get("type") in ("string", None) and not argument.schema.keys() & {"enum", "format"}
    says_otherwise = re.search(r"token|cursor|opaque|previous|\b(date|time|id|key)\b", argument.description.lower())
    return is_text and not says_otherwise and argument.key != "startat"


def _lowest(argument: _Argument) -> str:
    """Return the position that an argument starts from, as text, or an empty text if its schema does not say."""
    return str(argument.schema.get("default", argument.schema.get("minimum", "")))


def _starts_at_zero(argument: _Argument) -> bool:
    if _SAYS_FROM_ONE.search(argument.description):
        return False
    return _lowest(argument) == "0" or bool(_SAYS_FROM_ZERO.search(argument.description))

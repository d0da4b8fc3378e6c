"""A few lines on what one caller can see of the catalog, of bounded length."""

import re

from router.model.tools import Tools

MAX_CHARS = 320
_APIS_PER_DOMAIN = 3
# The prompt carries more authority than a reply does, so nothing but plain names goes into it.
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,40}")
_MORE = "; and more."


def summarise(tools: Tools) -> str:
    """The domains that this caller can browse, each with some of its APIs."""
    page = tools.browse()
    if not page.items:
        return "The catalog lists no domains for you: use find_tools."
    parts: list[str] = []
    for domain in filter(_NAME.fullmatch, page.items):
        apis = list(tools.browse(domain=domain).items)
        named = list(filter(_NAME.fullmatch, apis))[:_APIS_PER_DOMAIN]
        part = f"{domain} ({', '.join(named + ['...'] * (len(named) < len(apis)))})"
        if len(_sentence([*parts, part]) + _MORE) > MAX_CHARS:
            break
        parts.append(part)
    whole = len(parts) == len(page.items) and page.next_offset is None
    return _sentence(parts) + ("." if whole else _MORE)


def _sentence(parts: list[str]) -> str:
    return f"Domains and their APIs: {'; '.join(parts)}"

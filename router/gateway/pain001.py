"""Reading the amount and the payees of an ISO 20022 credit transfer (pain.001), so that policy can judge one.

A document is read only if it can mean one thing. Anything that two parsers could read differently is refused.
"""

import re
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import reduce
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

_NAMESPACE = re.compile(r"\S*pain\.001\.\S+")
_AMOUNT = re.compile(r"[0-9]{1,18}(\.[0-9]{1,5})?")
_CURRENCY = re.compile("[A-Z]{3}")
_ONE_PER_TRANSFER = ("cdttrftxinf", "instdamt")
_BREAK = "#break"
"""Stands for a comment, an instruction or a CDATA section, at which some parsers cut a text."""


@dataclass(frozen=True)
class CreditTransfers:
    """What one document pays."""

    total: Decimal
    currency: str
    payees: frozenset[str]


def read_transfers(document: bytes) -> CreditTransfers:
    """Add up a document's transfers. Raises ValueError, with a reason that quotes nothing of it."""
    root = _parse(document)
    transfers = root.findall("CstmrCdtTrfInitn/PmtInf/CdtTrfTxInf")
    names = [element.tag.casefold() for element in root.iter()]
    if root.tag != "Document" or not transfers:
        raise ValueError("it is not a pain.001 credit transfer")
    if "eqvtamt" in names or any(names.count(name) != len(transfers) for name in _ONE_PER_TRANSFER):
        raise ValueError("each transfer must have exactly one amount, as InstdAmt")
    amounts = [_only(transfer, "Amt/InstdAmt") for transfer in transfers]
    texts = [(amount.text or "").strip() for amount in amounts]
    if not all(map(_AMOUNT.fullmatch, texts)) or any(list(amount.attrib) != ["Ccy"] for amount in amounts):
        raise ValueError("each InstdAmt must be plain digits, with a Ccy")
    currency, *others = {amount.attrib["Ccy"] for amount in amounts}
    if others or not _CURRENCY.fullmatch(currency):
        raise ValueError("its transfers must all be in one ISO 4217 currency")
    total = reduce(Context(prec=60).add, map(Decimal, texts))
    return CreditTransfers(total, currency, frozenset(map(_payee, transfers)))


def _payee(transfer: Element) -> str:
    accounts = [element for element in transfer.iter() if element.tag.casefold() == "cdtracct"]
    ids = [element for account in accounts for element in account.findall("Id/*") if element.tag != _BREAK]
    if len(accounts) != 1 or len(ids) != 1:
        raise ValueError("each transfer must name exactly one account, as CdtrAcct")
    return (_only(transfer, "CdtrAcct/Id/IBAN" if ids[0].tag == "IBAN" else "CdtrAcct/Id/Othr/Id").text or "").strip()


def _only(parent: Element, path: str) -> Element:
    found = parent.findall(path)
    if len(found) != 1 or len(found[0]):
        raise ValueError(f"each transfer must have one {path}, of plain text")
    return found[0]


def _parse(document: bytes) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ")
    namespaces: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        namespace, _, tag = name.rpartition(" ")
        if not (_NAMESPACE.fullmatch(namespace) or namespaces):
            raise _Refused("it is not a pain.001 credit transfer")
        if namespaces and namespace != namespaces[0]:
            raise _Refused("it mixes namespaces")
        namespaces.append(namespace)
        builder.start(tag, attributes)

    def end(name: str) -> None:
        namespaces.pop()
        builder.end(name.rpartition(" ")[2])

    def note_break(*_: str) -> None:
        if namespaces:
            builder.start(_BREAK, {})
            builder.end(_BREAK)

    def refuse_doctype(*_: object) -> NoReturn:
        raise _Refused("it has a DOCTYPE")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.CommentHandler = parser.ProcessingInstructionHandler = parser.StartCdataSectionHandler = note_break
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(document, True)
    except _Refused:
        raise
    except (expat.ExpatError, LookupError, ValueError):
        raise ValueError("it is not well-formed XML") from None
    return builder.close()


class _Refused(ValueError):
    """Stops the parser, and is told apart from its own errors."""

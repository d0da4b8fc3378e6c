"""Finds a write's `amount` and `payee`.

A wrong amount could let a large payment pass for a small one. So only fields that are named as the request's own
amount count, and an operation with two such fields, or with a unit that the spec leaves open, gets none.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from router.config.manifest import NO_CURRENCY
from router.inference.api import Api, Inferred
from router.inference.fields import Field
from router.meaning.words import words_of
from router.openapi import OperationSpec

_MOST_HOLDERS = 40
_MOST_DEPTH = 4
_MOST_PAYEE_PARTS = 16

_MOVEMENT = (
    "payment|transfer|payout|refund|transaction|order|deposit|withdrawal|capture|disbursement|remittance|repayment"
    "|purchase|pagamento|transferencia|pago|zahlung|u?e?berweisung|paiement|virement"
)
_WRAPPER = "data|attribute|request|detail|info|information|initiation|instruction|record|payload|input|body"
_HOLDER = re.compile(rf"(?:\w+ )*(?:{_MOVEMENT})(?: (?:{_WRAPPER}|unit|item))*|(?:{_WRAPPER})")
_SECONDARY = re.compile(
    r"\b(?:fee|tax|limit|max|maximum|min|minimum|original|previous|last|first|final|related|linked|split|discount)\b"
)
_MOVES_NOTHING = re.compile(
    r"\b(?:limit|budget|threshold|rule|setting|calculate|estimate|evaluate|enhance|simulate|quote)\b"
)
_SUM = "amount|amt|money|valor|betrag|montant|importe|monto"
_AMOUNT = re.compile(
    rf"(?:(?:instructed|instd|total|requested|{_MOVEMENT}) )*(?:{_SUM})(?: money)?(?: in)?(?: cent| minor(?: unit)?)?"
    r"|notional"
)
_NUMBER_IN_MONEY = re.compile(rf"(?:{_SUM}|value|total|wert)(?: value| in)?(?: cent| minor(?: unit)?)?|minor unit")
_CURRENCY = re.compile(
    r"(?:iso )?(?:currency|ccy|moeda|moneda|wa?e?hrung|devise|asset)(?: iso)?(?: ?code)?|amount currency"
)
_CODE_NAMES = ("code", "currency code", "currencycode", "iso code")
_MINOR = re.compile(
    r"\b(?:minor[ -](?:currency )?units?|(?:smallest|lowest) (?:\w+ ){0,2}(?:unit|denomination)"
    r"|(?<!not )(?:in|em|of) (?:cents|pence|pennies|centavos|cent)|decimal point is implied)\b",
    re.IGNORECASE,
)
_MAJOR = re.compile(
    r"\b(?:major|whole) (?:currency )?units?\b|\bin (?:whole )?(?:dollars|euros|pounds)\b", re.IGNORECASE
)
_OTHER_UNIT = re.compile(
    r"\b(?:milli-?units?|micros?|micro-?units?|satoshis?|wei|basis points|percent(?:age)?|implied decimals?"
    r"|(?:number|amount|quantity) of (?:shares|items|points|credits|tokens|time|days|seconds))\b",
    re.IGNORECASE,
)
_SCALE = re.compile(r"(?:\w+ )?(?:scale|exponent|precision|nano|decimal|divisor)")
_STATED_CURRENCY = re.compile(r"\bin (USD|EUR|GBP|CHF|BRL|AUD|CAD|JPY)\b(?!,| or)")

_PAYEE = "creditor|cdtr|payee|beneficiary|credor|favorecido|recebedor|beneficiario|(?:zahlung)?s?empfa?e?nger"
_DESTINATION = rf"{_PAYEE}|counter ?party|recipient|receiver|destination|target|to"
_ACCOUNT = r"(?:bank |balance |wallet )?(?:account|acct|conta|konto|wallet)"
_NUMBER = r"iban|bban|pan|msisdn|(?:account |card )?number|identification|identifier|id|uid|uri|email(?: address)?"
_PAYEE_FIELD = re.compile(
    rf"(?P<who>{_DESTINATION})(?P<account> {_ACCOUNT})?(?: detail| reference| alias)?(?: (?:{_NUMBER}))?"
)
_PAYEE_PART = re.compile(
    rf"{_NUMBER}|value|(?:{_ACCOUNT}|instrument|transfer instrument|merchant) (?:id|identifier)|kontonummer"
    r"|(?:sort|bank|branch) code|(?:routing|clearing) number|bsb(?: code)?|ispb|issuer|blz|numero|agencia"
)
_PAYEE_HOLDER = re.compile(rf"{_ACCOUNT}(?: identification| detail)?|card(?: identification)?|other|id")
_SAYS_DESTINATION = re.compile(r"(?:the )?(?:destination|recipient|payee|beneficiary)", re.IGNORECASE)


class _Amount(NamedTuple):
    holder: Field
    """The object of which this is the amount."""
    named: Field
    number: Field
    """The field with the digits: the named one, or a member of it."""
    currency: Field | None

    @property
    def text(self) -> str:
        """All that the spec says of its unit."""
        spelt = " ".join(self.number.words)
        return f"{self.number.description[:600]} {self.named.description[:600]} in {spelt.removeprefix('amount ')}"

    @property
    def is_whole(self) -> bool:
        return "integer" in self.number.types and "number" not in self.number.types


def infer_facts(api: Api) -> Iterator[Inferred]:
    """Yield `facts.amount` and `facts.payee` for the writes whose requests have them."""
    writes = {
        address: operation
        for address, operation in api.operations.items()
        if not api.reads(address) and not _moves_nothing(operation)
    }
    holders = {address: _holders(root, write) for address, write in writes.items() if (root := api.payload(write))}
    amounts = {
        address: amount
        for address, operation in writes.items()
        if (amount := _amount(holders.get(address, ())) or _query_amount(api, operation))
    }
    precedent = next((at for at, amount in amounts.items() if amount.is_whole and _MINOR.search(amount.text)), None)
    for address, amount in amounts.items():
        if found := _amount_fact(amount, precedent):
            yield Inferred(address, "facts.amount", *found)
    for address, objects in holders.items():
        if parts := _payee(objects, moves_money=address in amounts):
            listed = ", ".join(f"`{part.path}`" for part in parts[:3]) + (" and others" if len(parts) > 3 else "")
            fact = {"string": _expression(parts), "optional": True}
            yield Inferred(address, "facts.payee", fact, f"The request says who is paid in {listed}.")


def _moves_nothing(operation: OperationSpec) -> bool:
    """Say whether the path ends in a word such as `limits`. Setting a limit must not pass for a small payment."""
    last = next((part for part in reversed(operation.path.split("/")) if part and "{" not in part), "")
    return bool(_MOVES_NOTHING.search(" ".join(words_of(last)[-1:])))


def _phrase(field: Field) -> str:
    return " ".join(field.words)


def _writable(holder: Field) -> list[Field]:
    return [child for child in holder.children.values() if not child.outer.flag("readOnly")]


def _is_scalar(field: Field) -> bool:
    return not (field.is_list or field.children or {"boolean", "object", "array"} & set(field.types))


def _in_a_list(field: Field) -> bool:
    return any(step.is_list for step in (field, *field.ancestors))


def _holders(body: Field, operation: OperationSpec) -> list[Field]:
    """List the body and the objects in it that stand for the request itself, outermost first."""
    resources = {words_of(part) for part in operation.path.split("/") if "{" not in part}
    holders = [body]
    for holder in holders:
        if holder.depth < _MOST_DEPTH and len(holders) < _MOST_HOLDERS:
            for child in holder.children.values():
                phrase = _phrase(child)
                is_own = _HOLDER.fullmatch(phrase) or (holder is body and child.words in resources)
                if is_own and not _SECONDARY.search(phrase) and not child.outer.flag("readOnly") and child.children:
                    holders.append(child)
    return holders


def _amount(holders: Sequence[Field]) -> _Amount | None:
    """Return the outermost amount, unless another field is as likely to be it."""
    found = [amount for holder in holders for amount in _amounts_in(holder, _writable(holder))]
    if not found:
        return None
    first, *others = found
    for other in others:
        is_level = other.holder.depth == first.holder.depth
        # A batch may state one amount and pay those of its items. Alternative bodies are no such pair.
        is_batch = other.holder.is_list and other.holder.parent is first.holder
        if is_level or (is_batch and other.holder.name in first.holder.shape.properties):
            return None
    # The payments that are listed inside an invoice or a note are not what that document is for.
    lists = [step for step in (first.holder, *first.holder.ancestors) if step.is_list]
    return first if len(lists) <= 1 else None


def _query_amount(api: Api, operation: OperationSpec) -> _Amount | None:
    shapes = api.spec.context.shapes
    query = [
        Field(shapes, {"allOf": [parameter.written_schema], "description": parameter.description}, parameter.argument)
        for parameter in operation.parameters
        if parameter.location == "query"
        and parameter.argument.isascii()
        and parameter.argument.isidentifier()
        and any(pattern.fullmatch(" ".join(words_of(parameter.name))) for pattern in (_AMOUNT, _CURRENCY))
    ]
    found = list(_amounts_in(Field(shapes, None), query)) if query else []
    return found[0] if len(found) == 1 else None


def _amounts_in(holder: Field, members: Sequence[Field]) -> Iterator[_Amount]:
    for named in members:
        if named.is_list or not _AMOUNT.fullmatch(_phrase(named)):
            continue
        inner = list(named.children.values())
        numbers = [child for child in inner if _NUMBER_IN_MONEY.fullmatch(_phrase(child))] if inner else [named]
        is_scaled = any(_SCALE.fullmatch(_phrase(field)) for field in inner or members)
        if len(numbers) == 1 and _is_scalar(numbers[0]) and not numbers[0].shape.choices and not is_scaled:
            yield _Amount(holder, named, numbers[0], _currency(named, inner) or _currency(named, members))


def _currency(named: Field, fields: Sequence[Field]) -> Field | None:
    """Return the field that gives an amount's currency: `transferCurrency` for `transferAmount`, or else `currency`."""
    own = " ".join(named.words[:-1]) + " "
    found = [field for field in fields if _CURRENCY.fullmatch(_phrase(field).removeprefix(own))]
    found = [field for field in found if _phrase(field).startswith(own)] or found
    if len(found) == 1 and found[0].children:
        found = [child for child in found[0].children.values() if _phrase(child) in _CODE_NAMES]
    return found[0] if len(found) == 1 and _is_scalar(found[0]) else None


def _amount_fact(amount: _Amount, precedent: str | None) -> tuple[dict[str, Any], str] | None:
    """Return the fact and its evidence. `precedent` is an operation that says its whole numbers are minor units."""
    minor = _MINOR.search(amount.text)
    if not minor and _OTHER_UNIT.search(amount.number.description[:80]):
        return None
    has_a_fraction = re.fullmatch(r"-?\d+\.\d*[1-9]\d*", str(amount.number.shape.keywords.get("example")))
    if minor and (has_a_fraction or _MAJOR.search(amount.text)):
        return None
    if minor:
        unit = f', in minor units (the spec says "{minor[0]}")'
    elif amount.is_whole and not _MAJOR.search(amount.text):
        if precedent is None:
            return None
        unit = f", a whole number like the minor units of `{precedent}`"
    else:
        unit = ""
    if amount.currency:
        currency, source = amount.currency.path, f"`{amount.currency.path}` is its currency"
    elif stated := _STATED_CURRENCY.search(amount.text):
        currency, source = f"'{stated[1]}'", f"its description says that it is in {stated[1]}"
    elif unit:
        return None
    else:
        currency, source = f"'{NO_CURRENCY}'", "the request names no currency"
    fact = {"money": amount.number.path, "currency": currency, **({"minor_units": True} if unit else {})}
    return fact | {"optional": True}, f"`{amount.number.path}` is the request's only amount{unit}, and {source}."


def _payee(holders: Sequence[Field], *, moves_money: bool) -> list[Field]:
    """Return the fields that together identify the account that is paid. A batch has no one payee."""
    for holder in holders:
        if _in_a_list(holder):
            continue
        accounts: list[Field] = []
        parties: list[Field] = []
        for field in _writable(holder):
            named = _PAYEE_FIELD.fullmatch(_phrase(field))
            if named and (moves_money or (named["account"] and re.fullmatch(_PAYEE, named["who"]))):
                is_account = named["account"] or field.words[-1] in ("iban", "bban")
                (accounts if is_account else parties).extend(_identifiers(field))
            elif moves_money and _phrase(field) in ("address", "iban", "account number") and _is_scalar(field):
                parties += [field] if _SAYS_DESTINATION.match(field.description) else []
        if found := accounts or parties:
            return found if len(found) <= _MOST_PAYEE_PARTS else []
    return []


def _identifiers(field: Field) -> Iterator[Field]:
    if field.is_list or field.depth > _MOST_DEPTH + 2:
        return
    if _is_scalar(field):
        is_date = str(field.shape.keywords.get("format")).startswith("date")
        if not (field.shape.choices or is_date):
            yield field
        return
    for child in _writable(field):
        if (_PAYEE_HOLDER if child.children else _PAYEE_PART).fullmatch(_phrase(child)):
            yield from _identifiers(child)


def _expression(parts: Sequence[Field]) -> str:
    """Write one path, or several as `body.account.[sortCode, number]`."""
    if len(parts) == 1:
        return parts[0].path
    shared = next(step.path for step in parts[0].ancestors if all(step in part.ancestors for part in parts))
    return f"{shared}.[{', '.join(part.path.removeprefix(shared + '.') for part in parts)}]".removeprefix(".")

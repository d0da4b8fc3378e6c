"""Tells from a field's name, and from what its object stands for, whether it identifies a person or an account.

Names are matched as singular words in lower case, joined by spaces. They may be English, Portuguese, Spanish,
German or French.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from router.meaning.words import words_of
from router.model.personal import PersonalClass

Subject = Literal[
    "party",
    "account",
    "party's account",
    "card",
    "address",
    "phone",
    "email",
    "name",
    "document",
    "institution",
    "thing",
]
"""What an object stands for. An institution is a bank, a shop or the like, whose name and address are public."""

_PARTY = (
    "party|partie|counter ?party|person|people|individual|customer|client|consumer|user|member|employee|contact|owner"
    "|(?:account|card|share|policy)? ?holder|debtor|creditor|payer|payee|beneficiary|recipient|receiver|sender|remitter"
    "|originator|shopper|buyer|borrower|applicant|guarantor|director|signatory|representative|invoicer|supplier|psu"
    "|subscriber|patient|passenger|guest|spouse|mother|father|donor|tenant|attendee|author|taxpayer"
    "|cliente|titular|pessoa|persona|usuario|pagador|recebedor|favorecido|beneficiario|devedor|credor|portador|mae|pai"
    "|kunden?|(?:konto|karten)?inhaber|(?:zahlung)?s?empfa?e?nger|auftraggeber|zahler|benutzer|titulaire|beneficiaire"
)
_INSTITUTION = (
    "agent|servicer|bank|branch|institution|issuer|brand|atm|exchange|merchant|company|organi[sz]ation|store|provider"
    "|acquirer|lender|biller|support|office|venue|banco|agencia|instituicao|empresa|filiale"
)
_ACCOUNT = "account|acct|conta|cuenta|konto|compte|wallet"
_CARD = "card|cartao|tarjeta|karte|carte"
_ADDRESS = "address|addr|endereco|direccion|adresse|anschrift|domicile"
_PHONE = "(?:tele|cell|mobile)?phone|mobile|msisdn|fax|tel|telefone?|telefono|celular|handy"
_EMAIL = "e ?mail|correo"
_NUMBER = "number|num|nbr|no|nr|numero|nummer"
_DOCUMENT = "passport|(?:identity|id|identification) (?:document|card)|(?:driver|driving) licen[cs]e|passaporte"

_FILLER = re.compile(
    r"(?:(?:^| )(?:\d+|v|detail|info|information|data|list|item|object|response|result|summary|dto|model|record|entry"
    r"|reference|ref|attribute|resource|content|payload|embedded|element|profile|simple|basic|full|all|of|me))+$"
)


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^| )(?:{pattern})$")


def _anywhere(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^| )(?:{pattern})(?: |$)")


_SUBJECTS: tuple[tuple[Subject, re.Pattern[str]], ...] = (
    ("document", _ending(_DOCUMENT)),
    ("party's account", _ending(rf"(?:{_PARTY}) (?:\w+ )?(?:{_ACCOUNT})|pay id|proxy")),
    ("account", _ending(rf"(?:{_ACCOUNT})(?: identification| identifier)?")),
    ("card", _ending(rf"(?:{_CARD})(?: instrument| identification)?")),
    ("email", _ending(rf"(?:{_EMAIL})(?: address)?")),
    ("address", _ending(_ADDRESS)),
    ("phone", _ending(rf"(?:{_PHONE})(?: (?:{_NUMBER}))?")),
    ("party", _ending(rf"(?:{_PARTY})(?: identification)?|billing|shipping|(?:bill|ship) to")),
    ("institution", _ending(_INSTITUTION)),
    ("name", re.compile(rf"^(?:(?:{_PARTY}|full|legal) )*(?:name|nome)$")),
)
_OF_AN_INSTITUTION = _anywhere(_INSTITUTION)
_OF_A_PARTY = _anywhere(_PARTY)
_NOT_A_VALUE = re.compile(r"^(?:is|has|use|include|show|require|allow|verify) |(?:^| )(?:count|total|max|min) ")

_ALWAYS: tuple[tuple[PersonalClass, re.Pattern[str]], ...] = (
    ("Iban", _ending(rf"iban(?: (?:{_NUMBER}|code))?")),
    (
        "CardNumber",
        _ending(
            rf"d?pan|(?:{_CARD}) ?n? ?(?:{_NUMBER})(?: masked)?|numero (?:d[eo] )?(?:{_CARD})|primary account number"
        ),
    ),
    (
        "AccountNumber",
        _ending(
            rf"bban|clabe|(?:{_ACCOUNT}) ?(?:{_NUMBER})(?: masked)?|numero (?:d[ae] )?(?:{_ACCOUNT})|masked number"
            r"|bank account(?: detail)?|pix key|chave pix|wallet address"
        ),
    ),
    (
        "BirthDate",
        _ending("birth ?(?:date|day)(?: time)?|date of birth|dob|nascimento|nacimiento|geburt ?s?datum|naissance"),
    ),
    (
        "NationalId",
        _ending(
            rf"ssn(?: last)?|nino|dni|(?:social security|social insurance|national insurance|{_DOCUMENT})"
            rf"(?: (?:{_NUMBER}))?|national (?:id|identity|identification|identifier)(?: (?:{_NUMBER}))?"
            r"|(?:personal)?ausweis ?nummer|id number"
        ),
    ),
    ("IpAddress", _ending(rf"(?:{_PARTY}) ip(?: address)?")),
    (
        "Name",
        _ending(
            r"(?:first|last|middle|given|family|maiden|sur|fore) ?name|(?:vor|nach|familien) ?name|sobrenome|apellido"
            rf"|prenom|nome (?:completo|social|civil)|(?:civil|social|mailing) name|name on (?:{_CARD}|{_ACCOUNT})"
            rf"|(?:{_PARTY}) ?(?:full |legal |display )?name|(?:nome|nombre|nom|name) (?:d[aeou] |of )?(?:{_PARTY})"
            r"|ultimate (?:debtor|creditor)|(?:account|card) ?(?:holder|owner)|(?:konto|karten) ?inhaber"
            r"|attention(?: to)?|care of"
        ),
    ),
)
_UNLESS_AN_INSTITUTIONS: tuple[tuple[PersonalClass, re.Pattern[str]], ...] = (
    ("Email", _ending(rf"(?:{_EMAIL})(?: ?address| adresse)?")),
    ("Phone", _ending(rf"(?:{_PHONE}) ?(?:{_NUMBER})?|contact number")),
    (
        "TaxId",
        _ending(
            rf"(?:cpf|cnpj|tin|tfn|nif|cpfcnpj)(?: (?:{_NUMBER}))?|steuer ?(?:nummer|id)"
            rf"|(?:tax|taxpayer|vat)(?: file| identification| registration)? (?:{_NUMBER}|id|identifier)"
        ),
    ),
    (
        "Address",
        _ending(
            rf"street(?: (?:name|address|line|{_NUMBER}))?|(?:{_ADDRESS}) line|post(?:al)? ?code|zip ?(?:code)?"
            rf"|(?:house|building) (?:{_NUMBER})(?: or name)?|logradouro|cep|stra(?:ss| ß )e|haus ?nummer|plz"
            rf"|postleitzahl|(?:postal|billing|shipping|mailing|home|residential|delivery|{_PARTY}) (?:{_ADDRESS})"
            r"|endereco|anschrift"
        ),
    ),
)
_NAME = re.compile(
    r"(?:(?:full|legal|display|preferred|alternate|business|trading|short) )*(?:name|nome|nombre|nom)|fullname"
)
_NAME_OR_PARTY = re.compile(f"{_NAME.pattern}|{_PARTY}")
_IDENTIFIER = re.compile(rf"(?:secondary )?(?:identification|identifier)(?: value| number)?|{_NUMBER}")
_PARTY_NUMBER = re.compile(rf"(?:counter ?)?part(?:y|ie) (?:{_NUMBER})")
_LAST_DIGITS = re.compile(r"last(?: four)?(?: digit)?")
_PHONE_PART = re.compile(rf"(?:(?:national|full|local) )?(?:{_NUMBER})|value")
_NOT_OF_AN_ADDRESS = _ending(
    r"type|id|kind|statu|purpose|country(?: code| name)?|pai|land|state(?: code| or province)?|province|region|format"
    r"|country sub ?division|date|time|at|from|to|url|href|use|usage|label|description|source|object|bic"
    r"|swift(?: code)?"
)
_SAYS_PERSON = re.compile(
    rf"\bnames?(?: or names)? of (?:the |an? |this )?(?:account |card )?(?:{_PARTY})s?"
    r"(?! (?!(?:of|who|that|which|as|in|on|for|to|or|and|at|with|if|is)\b)\w)\b"
    rf"|\b(?:{_PARTY})(?:'s|\u2019s) (?:full |legal )?name\b|\baccount (?:title|holder)"
)
_SAYS_ACCOUNT_NUMBER = re.compile(r"\b(?:account number|iban|n[uú]mero da conta|kontonummer)\b")
_SAYS_CONTACT = re.compile(
    r"(?:the |an? )?(?:[\w']+ )?(?:(?P<Email>e-?mail address)|(?P<Phone>(?:tele)?phone number))"
    r"(?:es|s)?(?:[.,]|$| (?:of|for|to) )"
)
_SAYS_OPAQUE = re.compile(r"\b(?:uuid|guid|opaque|resource)\b")
_POSTAL = _anywhere(
    "street|line|city|town|locality|post(?:al)? ?code|zip ?(?:code)?|country|logradouro|cep|cidade|plz|postleitzahl|ort"
    "|calle|ciudad|rue|ville"
)
_ONLY_OF_PEOPLE = _ending("(?:first|last|given|family|sur) ?name|date of birth|birth ?date|dob")


@lru_cache(maxsize=50_000)
def _phrase(name: str) -> str:
    return " ".join(word for word in words_of(name[:120]) if not word.isdigit())


@lru_cache(maxsize=50_000)
def _named_subject(name: str) -> Subject | None:
    """Return what a name stands for, or None for a wrapper such as `data`."""
    phrase = _FILLER.sub("", _phrase(name))
    if not phrase:
        return None
    subject: Subject = next((subject for subject, pattern in _SUBJECTS if pattern.search(phrase)), "thing")
    if subject in ("address", "phone", "email") and _OF_AN_INSTITUTION.search(phrase):
        return "institution"
    return subject


def subject_of(key: str, schema_name: str, outer: Subject) -> Subject:
    """Say what an object stands for, by its key, by the name of its schema and by what holds it."""
    by_key = _named_subject(key)
    subject = by_key
    if by_key in (None, "thing"):
        by_schema = _named_subject(schema_name)
        subject = by_key if by_schema in (None, "thing") else by_schema
    if subject is None:
        return outer
    if outer == "institution" and (subject in ("address", "phone", "email", "name") or "contact" in _phrase(key)):
        return outer
    if subject == "name":
        return subject if outer in ("party", "card", "address") else "thing"
    if subject == "thing" and (outer == "address" or (outer.endswith("account") and _phrase(key) == "other")):
        return outer
    return "party's account" if (outer, subject) == ("party", "account") else subject


def subject_by_members(keys: Iterable[str], subject: Subject) -> Subject:
    """Correct a subject by the object's members: only a person has a surname, and a network address has no street."""
    if subject == "thing" and any(_ONLY_OF_PEOPLE.match(_phrase(key)) for key in keys):
        return "party"
    if subject == "address" and not any(_POSTAL.search(_phrase(key)) for key in keys):
        return "thing"
    return subject


@lru_cache(maxsize=50_000)
def class_by_name(key: str, subject: Subject) -> PersonalClass | None:
    """Return the class of a text or a number, as far as its key and its object's subject settle it."""
    phrase = _phrase(key)
    if key.lower().endswith("ids") or _NOT_A_VALUE.search(phrase):
        return None
    if kind := _first_class(phrase, _ALWAYS):
        return kind
    if is_public(key, subject):
        return None
    return _first_class(phrase, _UNLESS_AN_INSTITUTIONS) or _class_within(phrase, subject)


@lru_cache(maxsize=50_000)
def is_public(key: str, subject: Subject) -> bool:
    """Say whether a field belongs to an institution, as `bankAddress` does."""
    phrase = _phrase(key)
    return subject == "institution" or bool(_OF_AN_INSTITUTION.search(phrase) and not _OF_A_PARTY.search(phrase))


def _first_class(phrase: str, patterns: Iterable[tuple[PersonalClass, re.Pattern[str]]]) -> PersonalClass | None:
    return next((kind for kind, pattern in patterns if pattern.search(phrase)), None)


def _class_within(phrase: str, subject: Subject) -> PersonalClass | None:
    """Return the class of a field whose name, such as `number`, means little without its object."""
    if subject in ("party", "party's account", "card", "name", "address") and _NAME.fullmatch(phrase):
        return "Name"
    is_identifier = _IDENTIFIER.fullmatch(phrase)
    match subject:
        case "account" | "party's account" if is_identifier:
            return "AccountNumber"
        case "account" | "party's account" if phrase == "account name":
            return "Name"
        case "card" if is_identifier or _LAST_DIGITS.fullmatch(phrase):
            return "CardNumber"
        case "document" if is_identifier:
            return "NationalId"
        case "party" if phrase in ("identification", "secondary identification"):
            return "AccountNumber"
        case "party" if phrase in ("address", "city", "town"):
            return "Address"
        case "party" if phrase in ("ip", "ip address"):
            return "IpAddress"
        case "phone" if _PHONE_PART.fullmatch(phrase):
            return "Phone"
        case "email" if phrase in ("address", "value"):
            return "Email"
        case "name" if phrase in ("first", "last", "middle", "given", "family", "full", "value"):
            return "Name"
        case "address" if not _NOT_OF_AN_ADDRESS.search(phrase):
            return "Address"
    return "AccountNumber" if _PARTY_NUMBER.fullmatch(phrase) else None


@lru_cache(maxsize=10_000)
def class_by_description(key: str, description: str) -> PersonalClass | None:
    """Return the class of a field whose key, such as `name` or `createdBy`, does not say what it holds."""
    phrase, text = _phrase(key), description[:200].lower()
    if contact := _SAYS_CONTACT.match(text):
        return "Email" if contact["Email"] else "Phone"
    if _NAME_OR_PARTY.fullmatch(phrase):
        return "Name" if _SAYS_PERSON.search(text) else None
    is_number = _IDENTIFIER.fullmatch(phrase) and _SAYS_ACCOUNT_NUMBER.search(text)
    return "AccountNumber" if is_number and not _SAYS_OPAQUE.search(text) else None


def class_of_whole(key: str, subject: Subject) -> PersonalClass | None:
    """Return the class of an object that is one value in parts, such as a date of birth with its day and year."""
    return "BirthDate" if class_by_name(key, subject) == "BirthDate" else None

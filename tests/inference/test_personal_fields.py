"""With `infer`, the reply fields that identify a person or an account are marked by class."""

import pytest

from router.errors import InvalidManifest
from tests.support.bank import QUOTE, operation, spec

TEXT = {"type": "string"}


def record(*texts, **properties):
    return {"type": "object", "properties": dict.fromkeys(texts, TEXT) | properties}


def many(items):
    return {"type": "array", "items": items}


def get(name, schema):
    reply = {"description": "OK", "content": {"application/json": {"schema": schema}}}
    return {f"/{name}": {"get": operation(name, responses={"200": reply})}}


def marks(bank, document, **manifest):
    bank.add("api", document, infer=True, **manifest)
    return bank.router.manifest("api").get("personal", {})


def test_people_are_marked_and_banks_ids_amounts_and_codes_are_not(bank):
    address = record("street", "country", "addressType")
    transaction = record(
        "transactionId",
        "amount",
        "bookingDate",
        creditor=record("id", "name", "email", address=address),
        creditorAccount=record("iban", "identification", "schemeName"),
        creditorAgent=record("name", "identification", address=address),
        card=record("number", "brand"),
        serverAddress=record("host", "port"),
        emailVerified={"type": "boolean"},
    )

    assert marks(bank, get("transactions", many(transaction))) == {
        "**.email": "Email",
        "**.iban": "Iban",
        "**.number": "CardNumber",
        "**.creditor.name": "Name",
        "**.creditor.address.street": "Address",
        "**.creditorAccount.identification": "AccountNumber",
    }


def test_names_in_other_languages_are_recognised(bank):
    expected = {
        "nomeCliente": "Name",
        "cpf": "TaxId",
        "dataNascimento": "BirthDate",
        "numeroConta": "AccountNumber",
        "Kontoinhaber": "Name",
        "Geburtsdatum": "BirthDate",
        "Telefonnummer": "Phone",
        "Straße": "Address",
    }

    found = marks(bank, get("x", record(*expected, "nomeProduto", "Buchungsdatum")))

    assert {path.removeprefix("**.").strip('"'): kind for path, kind in found.items()} == expected


def test_a_path_that_is_personal_in_one_reply_only_is_marked_there(bank):
    named = record(data=many(record("id", "name")))

    assert marks(bank, get("customers", named) | get("products", named)) == {}
    operations = bank.router.manifest("api")["operations"]
    assert operations["GET /customers"]["personal"] == {"data[].name": "Name"}
    assert "personal" not in operations.get("GET /products", {})


def test_schemas_that_all_refer_to_each_other_give_a_short_list(bank):
    links = {f"link{number}": {"$ref": f"#/components/schemas/S{number}"} for number in range(30)}
    schemas = {f"S{number}": record("name", payer=record("name", "phone"), **links) for number in range(30)}

    found = marks(bank, spec(get("things", links["link0"]), components={"schemas": schemas}))

    assert found == {"**.payer.name": "Name", "**.phone": "Phone"}


def test_what_is_written_wins(bank):
    written = {"**.email": False, '[]."odd key"': "NationalId"}

    assert marks(bank, get("x", record("email", "iban")), personal=written) == written | {"**.iban": "Iban"}


@pytest.mark.parametrize(
    ("path", "kind", "message"),
    [
        ("email", "Emial", "Did you mean"),
        ("email", True, "one of the classes"),
        ("accounts[0].iban", "Iban", "keys joined by dots"),
        ("a.**.iban", "Iban", "keys joined by dots"),
        ("a..b", "Iban", "keys joined by dots"),
    ],
)
def test_an_unknown_class_or_a_malformed_path_is_refused(bank, path, kind, message):
    with pytest.raises(InvalidManifest, match=message):
        bank.add("api", QUOTE, personal={path: kind})

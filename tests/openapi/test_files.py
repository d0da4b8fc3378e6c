"""A File as a whole body, or as a part of a form."""

import email.policy

import pytest

from router import File
from router.openapi import Spec, build_request, describe_operation
from tests.support.bank import refused

BINARY = {"schema": {"type": "string", "format": "binary"}}
OBJECT = {"schema": {"type": "object"}}
OCTETS = "application/octet-stream"
FORM = {
    "multipart/form-data": {
        "schema": {"properties": {"scans": {"type": "array", "items": BINARY["schema"]}}},
        "encoding": {"scans": {"contentType": "application/pdf, image/*"}},
    }
}


def taking(content):
    document = {"openapi": "3.0.3", "paths": {"/a": {"post": {"requestBody": {"content": content}}}}}
    return Spec(document).operation("POST", "/a")


def sent(content, body, **more):
    request = build_request(taking(content), {"body": body}, **more)
    return dict(request.headers)["Content-Type"], request.body


def parts(body, content=FORM, **more):
    media_type, content = sent(content, body, **more)
    message = email.message_from_bytes(
        f"Content-Type: {media_type}\r\n\r\n".encode() + content, policy=email.policy.HTTP
    )
    return list(message.iter_parts())


@pytest.mark.parametrize(
    ("content", "given", "media_type"),
    [
        ({"application/pdf": BINARY, "image/*": BINARY}, "image/png", "image/png"),
        ({"application/json": OBJECT, "text/csv": {}}, "text/csv; charset=utf-8", "text/csv; charset=utf-8"),
        ({"*/*": {}}, "image/png", "image/png"),
        ({"application/pdf": BINARY}, OCTETS, "application/pdf"),
        ({OCTETS: BINARY}, "image/png", OCTETS),
    ],
)
def test_a_file_is_the_whole_body(content, given, media_type):
    assert sent(content, File(b"\xff\x00", given)) == (media_type, b"\xff\x00")


def test_parts_have_their_own_types_and_names():
    found = parts({"scans": [File(b"\xff", "image/png", "reçu.png"), b"%PDF"]})

    assert [(part.get_content_type(), part.get_filename(), part.get_content()) for part in found] == [
        ("image/png", "reçu.png", b"\xff"),
        ("application/pdf", "scans", b"%PDF"),
    ]


def test_a_name_cannot_add_a_header():
    [part] = parts({"scans": [File(b"x", "image/png", 'a"\r\nX-Extra: 1')]})

    assert part.keys() == ["Content-Disposition", "Content-Type"]
    assert part.get_filename() == "a%22%0D%0AX-Extra: 1"


@pytest.mark.parametrize(
    ("content", "body", "words"),
    [
        ({"image/*": BINARY}, File(b"", "text/html"), "must be image/*"),
        (FORM, {"scans": [File(b"", "text/html")]}, "must be application/pdf or image/*"),
        (FORM, {"scans": [File(b"", "image/png;\r\nX-Extra: 1")]}, "one type"),
        ({"*/*": BINARY}, File(b"", "image/*"), "one type"),
        ({"*/*": BINARY}, File("text"), "must be bytes"),
        ({"*/*": BINARY}, File(b"", name=3), "must be text"),
        ({"application/json": OBJECT}, File(b"{}", "application/json"), "not a File"),
        ({"application/json": OBJECT, "text/xml": OBJECT}, File(b"<a/>", "text/xml"), "not a File"),
        ({"application/json": OBJECT}, {"scan": File(b"")}, "whole body or a part"),
        (FORM, {"about": {"scan": File(b"")}}, "whole body or a part"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(content, body, words):
    with refused("invalid_arguments", words):
        sent(content, body)


def test_a_file_cannot_replace_fields_that_the_router_sets():
    with refused("invalid_arguments", "the router sets"):
        sent({"text/xml": OBJECT}, File(b"<a/>", "text/xml"), bound={"body.customer": "c1"})


class TestMultipartBesideAnotherType:
    LINKED = {"schema": {"required": ["url"], "properties": {"url": {}, "customer": {}, "title": {}}}}  # noqa: RUF012
    SCAN = File(b"%PDF", "application/pdf", "a.pdf")

    def offering(self, other="application/json", **fields):
        form = {
            "schema": {"required": ["title"], "properties": {"scan": BINARY["schema"], "title": {}, **fields}},
            "encoding": {"scan": {"contentType": "application/pdf"}},
        }
        return {other: self.LINKED, "multipart/form-data": form}

    @pytest.mark.parametrize("other", ["application/json", "application/x-www-form-urlencoded"])
    def test_a_file_chooses_it(self, other):
        content = self.offering(other, customer={})

        found = parts({"scan": self.SCAN, "title": "Deed"}, content, bound={"body.customer": "c42"})

        assert [part.get_payload(decode=True) for part in found] == [b"%PDF", b"Deed", b"c42"]
        assert sent(content, {"url": "u"})[0] == other

    def test_each_type_is_held_to_its_own_schema(self):
        operation = taking(self.offering())

        for body, words in [
            ({"title": "Deed"}, "body.url: it is required"),
            ({"scan": self.SCAN}, "body.title: it is required"),
            ({"scan": File(b"", "text/html"), "title": "Deed"}, "must be application/pdf"),
        ]:
            with refused("invalid_arguments", words):
                build_request(operation, {"body": body})

    @pytest.mark.parametrize(("given", "bound"), [({}, {"body.customer": "c42"}), ({"customer": "c42"}, {})])
    def test_a_field_that_the_provider_would_not_read_cannot_stand_for_one_that_it_would(self, given, bound):
        """A binding or a fact on `body.customer` must not be met while `about.customer` decides."""
        body = {"scan": self.SCAN, "title": "Deed", "about": {"customer": "c7"}, **given}

        with refused("invalid_arguments", "body.customer", "multipart"):
            sent(self.offering(about={}), body, bound=bound)

    def test_it_is_described(self):
        operation = taking(self.offering(customer={}))

        text = describe_operation(operation, hidden=["body.customer"])

        assert "body with a File (multipart/form-data): {title: any, scan?: bytes}" in text

"""Stand-ins for the language model and the providers, for the tests of a program that embeds the router."""

from router.testing.model import ScriptedModel
from router.testing.provider import FakeProvider, FakeRequest

__all__ = ["FakeProvider", "FakeRequest", "ScriptedModel"]

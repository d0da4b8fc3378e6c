"""The agent's tools over HTTP. It needs no server extra and opens no database."""

from router.client.asynchronous import AsyncToolbox
from router.client.remote import RemoteRouter
from router.client.toolbox import RemoteToolbox

__all__ = ["AsyncToolbox", "RemoteRouter", "RemoteToolbox"]

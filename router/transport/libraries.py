"""Applies the deployment's network settings to the OpenAI and Hugging Face libraries, which use httpx2."""

import threading

import httpx2

from router.transport.network import Channel, Network, context_for, is_https

_hub_lock = threading.Lock()
_hub_network: Network | None = None


class NetworkTransport(httpx2.BaseTransport):
    """Chooses the route for each request, since a redirect may lead to another host. It keeps no connection."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        channel = self._network.complete(Channel(), str(request.url))
        context, proxy = context_for(channel.tls), None
        if channel.proxy:
            over_tls = is_https(channel.proxy)
            proxy = httpx2.Proxy(channel.proxy, auth=channel.proxy_login, ssl_context=context if over_tls else None)
        limits = httpx2.Limits(max_keepalive_connections=0)
        try:
            return httpx2.HTTPTransport(verify=context, proxy=proxy, limits=limits).handle_request(request)
        except httpx2.ProxyError as error:
            self._network.note_proxy_error(channel, error)
            raise


def route_hugging_face(network: Network) -> None:
    """Send Hugging Face downloads through the network settings. This holds for the whole process."""
    global _hub_network
    from huggingface_hub import constants, get_session, set_client_factory

    with _hub_lock:
        # Setting the factory closes the client, which another thread may be using.
        if _hub_network is network:
            return
        hooks = get_session().event_hooks
        set_client_factory(
            lambda: httpx2.Client(
                transport=NetworkTransport(network), event_hooks=hooks, follow_redirects=True, timeout=None
            )
        )
        # Xet downloads are made by native code, which would bypass this client.
        constants.HF_HUB_DISABLE_XET = True
        _hub_network = network

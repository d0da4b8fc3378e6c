"""The language model that the settings name, and plain words for its failures."""

import os
import re
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from router.agent.limits import Stopped
from router.config.settings import AgentSettings
from router.model.errors import AgentFailed, CredentialUnavailable, InvalidSettings
from router.transport import Network

_SET_CREDENTIAL = 'Set ROUTER_AGENT_CREDENTIAL, or `credential` under [agent], to a reference such as "env:NAME".'
_CHECK_ADDRESS = (
    "Check `model` and `base_url` under [agent] in router.toml, that the endpoint is up, and any [network] settings."
)
_HINTS_BY_STATUS = {
    400: "Check `model` under [agent] in router.toml; the run may also have outgrown the model's context.",
    401: f"The endpoint refused the key. {_SET_CREDENTIAL}",
    403: f"The key may not use this model. {_SET_CREDENTIAL}",
    404: "Check `model` and `base_url` under [agent] in router.toml; most base URLs end in /v1.",
    429: "The model's rate limit or quota is used up. Wait, then ask again.",
}
_NAMES_STOP = re.compile(r"\bstop(_?sequences)?\b", re.IGNORECASE)
_models_without_stop: set[tuple[object, ...]] = set()
"""Kept by name and address, since the settings and many hosts make a new model object for each question."""


def build_model(settings: AgentSettings, api_key: str | None, network: Network | None = None) -> Any:
    """Build a smolagents model, without connecting. Raises InvalidSettings if something is missing."""
    if not settings.model:
        raise InvalidSettings(
            "No language model is set.",
            hint=(
                "Set ROUTER_AGENT_MODEL to the model's name, and either ROUTER_AGENT_BASE_URL to an "
                "OpenAI-compatible endpoint (such as http://127.0.0.1:8080/v1) or ROUTER_AGENT_CREDENTIAL "
                "to env:OPENAI_API_KEY. ROUTER_AGENT_PROVIDER may also be huggingface or litellm. "
                "The same settings can go under [agent] in router.toml."
            ),
        )
    if settings.base_url and not _is_http_url(settings.base_url):
        raise InvalidSettings(
            "The agent's `base_url` is not an http or https URL.",
            hint="Set ROUTER_AGENT_BASE_URL, or `base_url` under [agent], like http://127.0.0.1:8080/v1.",
        )
    if settings.base_url and not api_key:
        # Given no key, each library would send the one in its own variable to this other endpoint.
        api_key = "none"
    build = {"openai": _openai, "huggingface": _huggingface, "litellm": _litellm}[settings.provider]
    # With nothing under [network], each library goes by its own variables, such as HTTPS_PROXY.
    network = network if network and network.is_set else None
    # smolagents' own retry waits a minute or more, which is most of a run's time.
    return build(settings, network, model_id=settings.model, api_key=api_key, retry=False)


def model_name(model: Any) -> str:
    """Return the name by which the audit log and notes know this model."""
    return str(getattr(model, "model_id", None) or type(model).__name__)


def generate(model: Any, messages: Any, *, stop_sequences: list[str] | None = None, **options: Any) -> Any:
    """Ask a smolagents model. If it refuses `stop`, ask without it from then on, and cut its text here.

    smolagents goes by the model's name, which says nothing about a newer model or an Azure deployment.
    """
    from smolagents.models import ChatMessage, remove_content_after_stop_sequences

    identity = _identity(model)
    if identity not in _models_without_stop:
        try:
            return model.generate(messages, stop_sequences=stop_sequences, **options)
        except Exception as error:  # Each provider's library has errors of its own.
            if not (stop_sequences and _status_of(error) == 400 and _NAMES_STOP.search(str(error))):
                raise
    message = model.generate(messages, stop_sequences=None, **options)
    _models_without_stop.add(identity)
    if isinstance(message, ChatMessage) and isinstance(message.content, str):
        message.content = remove_content_after_stop_sequences(message.content, stop_sequences)
    return message


def explain_failure(error: BaseException) -> Stopped:
    """Names the kind of failure and never quotes it: endpoints echo keys and prompts in their errors."""
    for cause in (error, error.__cause__):
        if isinstance(cause, CredentialUnavailable):  # The proxy's login or the CA, in our own words.
            return Stopped(cause.message, hint=cause.hint)
    status = _status_of(error)
    if isinstance(status, int):
        hint = _HINTS_BY_STATUS.get(status, _CHECK_ADDRESS)
        return Stopped(f"The model's endpoint answered with HTTP {status}.", hint=hint)
    return Stopped(f"The model failed with {type(error).__name__}.", hint=_CHECK_ADDRESS)


def _status_of(error: BaseException) -> object:
    return getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)


def _identity(model: Any) -> tuple[object, ...]:
    """The model's class, name and address. LiteLLM, OpenAI and Hugging Face each keep the address elsewhere."""
    client = getattr(model, "client", None)
    address = getattr(model, "api_base", None) or getattr(client, "base_url", None) or getattr(client, "model", None)
    return type(model), model_name(model), str(address)


def _openai(settings: AgentSettings, network: Network | None, **common: Any) -> Any:
    _require("openai")
    if not common["api_key"] and not os.environ.get("OPENAI_API_KEY"):
        raise InvalidSettings(
            "The model has neither a key nor an endpoint of its own.",
            hint=f"{_SET_CREDENTIAL} For a local model, set ROUTER_AGENT_BASE_URL instead.",
        )
    from smolagents.models import OpenAIModel

    options: dict[str, Any] = {"timeout": settings.timeout_s}
    if network:
        from openai import DefaultHttpxClient

        from router.transport.libraries import NetworkTransport

        options["http_client"] = DefaultHttpxClient(transport=NetworkTransport(network))
    return OpenAIModel(api_base=settings.base_url, client_kwargs=options, **common)


def _huggingface(settings: AgentSettings, network: Network | None, **common: Any) -> Any:
    from huggingface_hub import InferenceClient, constants
    from smolagents.models import InferenceClientModel

    if network:
        from router.transport.libraries import route_hugging_face

        route_hugging_face(network)
    # Its telemetry would contact the Hub even when the endpoint is the deployment's own.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # The client takes a model or an address, never both; with an address, the model is named per request.
    client = InferenceClient(settings.base_url or settings.model, token=common["api_key"], timeout=settings.timeout_s)
    return InferenceClientModel(client=client, model=settings.model, **common)


def _litellm(settings: AgentSettings, network: Network | None, **common: Any) -> Any:
    """LiteLLM has a client for each provider, and no one place to give them the network."""
    _require("litellm")
    # Otherwise importing LiteLLM downloads a price list.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    from smolagents.models import LiteLLMModel

    model = LiteLLMModel(api_base=settings.base_url, timeout=settings.timeout_s, **common)
    model.client.suppress_debug_info = True
    return model


def _require(library: str) -> None:
    if find_spec(library) is None:
        raise InvalidSettings(
            f"The {library} provider needs the {library} library, which is not installed.",
            hint=f'Run `pip install {library}`, or `pip install ".[{library}]"` in the checkout.',
        )


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def complete_text(model: Any, instructions: str, question: str) -> str:
    """Put one question to a model, with no tools, and return its text. Raises AgentFailed."""
    from smolagents.models import ChatMessage, MessageRole

    turns = ((MessageRole.SYSTEM, instructions), (MessageRole.USER, question))
    messages = [ChatMessage(role=role, content=[{"type": "text", "text": text}]) for role, text in turns]
    try:
        content = model.generate(messages).content
    except Exception as error:
        stopped = explain_failure(error)
        raise AgentFailed(stopped.message, hint=stopped.hint) from None
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""

"""Where a local model's files are: in a folder, in the Hugging Face cache, or still on the hub."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from router.config.settings import SearchSettings
from router.model.errors import ModelUnavailable
from router.transport import Network

_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# In order of preference: int8 is faster, and ranks as well.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_NEEDED = f"{_TOKENIZER} and one of {', '.join(_WEIGHTS)}"
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_DEFAULT = SearchSettings().model
_CHOOSE = f"Set `search.model` to a hub name such as {_DEFAULT}, to a folder with {_NEEDED}, or to `none`."

_log = logging.getLogger("router.search")


@dataclass(frozen=True)
class ModelFiles:
    tokenizer: Path
    weights: Path
    pooling: Path | None


def locate(model: str, home: Path, *, download: bool, network: Network | None = None) -> ModelFiles:
    """Find a model's files, in a folder of that name or else from the hub. Raises ModelUnavailable."""
    try:
        path = Path(model).expanduser()
        folders = [folder.absolute() for folder in (path, home / path) if model and folder.is_dir()]
        for folder in folders:
            if files := _files_in(folder):
                return files
        if folders:
            raise ModelUnavailable(f"The folder {folders[0]} holds no model: it needs {_NEEDED}.", hint=_CHOOSE)
        if not _HUB_NAME.fullmatch(model):
            message = f"The embedding model {model!r} is neither a folder nor a name on the Hugging Face hub."
            raise ModelUnavailable(message, hint=_CHOOSE)
        if not (files := _cached(model)) and download:
            _download(model, network)
            files = _cached(model)
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelUnavailable(f"The embedding model {model} cannot be read: {error}") from None
    if files is None:
        raise ModelUnavailable(
            f"The embedding model {model} has not been downloaded.",
            hint="Run `router embed` to download it, or set `search.model` to a folder that holds it.",
        )
    return files


def _files_in(folder: Path) -> ModelFiles | None:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        return None
    return ModelFiles(folder / _TOKENIZER, weights, folder / _POOLING if (folder / _POOLING).is_file() else None)


def _cache_folder() -> Path:
    """Return the hub's cache by huggingface_hub's documented rules, without the cost of importing it."""
    variable = os.environ.get
    hub_home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    folder = variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or f"{hub_home}/hub"
    return Path(os.path.expandvars(folder)).expanduser().absolute()


def _cached(model: str) -> ModelFiles | None:
    repository = _cache_folder() / f"models--{model.replace('/', '--')}"
    main = repository / "refs" / "main"
    return _files_in(repository / "snapshots" / main.read_text("utf-8").strip()) if main.is_file() else None


def _download(model: str, network: Network | None) -> None:
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    host = urlsplit(endpoint).netloc.rpartition("@")[2]
    _log.warning(
        "Downloading the embedding model %s (%s) from %s, once. To search by words alone, set %s.",
        model,
        "about 24 MB" if model == _DEFAULT else "such models are about 20 to 500 MB",
        host,
        "ROUTER_SEARCH_MODEL=none",
    )
    try:
        if network and network.is_set:
            from router.transport.libraries import route_hugging_face

            route_hugging_face(network)
        _fetch(model, endpoint, _POOLING)
        # The weights come last, so that a download which is cut short never looks whole.
        whole = _fetch(model, endpoint, _TOKENIZER) and any(_fetch(model, endpoint, name) for name in _WEIGHTS)
    except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it uses.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"status {status}" if status else getattr(error, "strerror", None) or type(error).__name__
        raise ModelUnavailable(
            f"The embedding model {model} could not be downloaded from {host} ({cause}).",
            hint="Check its name and the connection, then run `router embed`; or set `search.model` to a folder "
            "that holds it. Search works by words meanwhile.",
        ) from None
    if not whole:
        raise ModelUnavailable(f"{host} has no model {model} with {_NEEDED}.", hint=_CHOOSE)


def _fetch(model: str, endpoint: str, name: str) -> bool:
    """Put one file in the cache. Return False if the model has no such file."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    # Not by its variable, which is read at import: the agent library may have imported the client already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        # This asks once. A download alone would retry an unreachable hub for minutes.
        get_hf_file_metadata(hf_hub_url(model, name, endpoint=endpoint), timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HfHubHTTPError as error:
        # By status, since a mirror's 404 may lack the header that makes it an EntryNotFoundError.
        if error.response.status_code != 404:
            raise
        return False
    hf_hub_download(model, name, endpoint=endpoint, cache_dir=_cache_folder())
    return True

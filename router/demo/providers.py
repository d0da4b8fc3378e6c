"""Every shipped API, simulated on loopback, with sources that point the router at them."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import yaml

from router.demo.simulators import SIMULATORS, Simulator
from router.demo.wire import LoopbackServers, Request
from router.model.errors import NotFound, did_you_mean
from router.runtime.resources import shipped


class SimulatedProviders:
    """The shipped APIs, simulated on loopback while the `with` block runs. Names are those of the folders in `specs/`.

    with SimulatedProviders() as providers, Router.open(home) as router:
        router.onboard(providers.write_sources(folder))
        providers.throttle("finnhub")
    """

    def __init__(self) -> None:
        self.now = datetime.now(UTC).replace(microsecond=0)
        """The time of every quote. Stories and transactions are dated back from it."""
        self._simulators = {name: simulator(name, self.now) for name, simulator in SIMULATORS.items()}

    def __enter__(self) -> Self:
        self._loopback = LoopbackServers({name: simulator.answer for name, simulator in self._simulators.items()})
        return self

    def __exit__(self, *exception: object) -> None:
        self._loopback.close()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._simulators)

    def origin(self, name: str) -> str:
        """Return the address of a provider, such as `http://127.0.0.1:40123`."""
        return self._loopback.origin(self._simulator(name).name)

    def key(self, name: str) -> str:
        """Return the API key that a provider accepts."""
        return self._simulator(name).key

    def requests(self, name: str) -> list[Request]:
        """Return all requests that a provider has received, oldest first, including those it refused."""
        return list(self._simulator(name).requests)

    def throttle(self, name: str, times: int | None = None) -> None:
        """Make a provider refuse the next `times` requests as over its limit. None means all; 0 lifts the limit."""
        self._simulator(name).throttle(times)

    def restrict(self, name: str) -> None:
        """Make a provider answer from now on that the key's plan does not include the endpoint."""
        self._simulator(name).restricted = True

    def write_sources(self, folder: Path | str) -> Path:
        """Copy the shipped specs into `folder`, with manifests that name these servers and their keys."""
        folder = Path(folder).resolve()
        # By simulator, not by folder: a spec with no simulator would keep its real host.
        for name in self.names:
            source, target = shipped("specs") / name, folder / name
            target.mkdir(parents=True, exist_ok=True)
            manifest = yaml.safe_load((source / "manifest.yaml").read_bytes())
            shutil.copyfile(source / manifest["spec"], target / manifest["spec"])
            manifest.pop("server", None)
            manifest.pop("tls", None)  # The simulators speak plain HTTP, and must never be shown a real certificate.
            manifest["origin"] = self.origin(name)
            if "credential" in manifest:
                key_file = target / "demo.key"
                key_file.touch(mode=0o600)
                key_file.write_text(self.key(name), encoding="utf-8")
                manifest["credential"] = f"file:{key_file}"
            text = "# Points at a simulated provider.\n" + yaml.safe_dump(manifest, sort_keys=False)
            (target / "manifest.yaml").write_text(text, encoding="utf-8")
        return folder

    def _simulator(self, name: str) -> Simulator:
        if name not in self._simulators:
            raise NotFound(
                f"No simulated provider is named {name!r}.{did_you_mean(name, self.names)}",
                hint=f"Use one of {', '.join(self.names)}.",
            )
        return self._simulators[name]

"""The Dockerfile, the Compose file and the chart, as far as they can be checked with no container engine.

`.ci/check-packaging` runs this with PostgreSQL, the two tools, and a virtual environment that it has installed into.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from router.config.settings import Settings
from tests.deploy.guide import new_database

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/router"
REQUIRED = ("image.repository=example/router", "envSecret=router-env", "keysSecret=router-keys")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def tool(name, *arguments, **variables):
    command = [Path(os.environ["ROUTER_TEST_DEPLOY_TOOLS"], name), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=variables, check=False)


def helm(verb, *values):
    return tool("helm", *verb.split(), CHART, *(f"--set={value}" for value in values))


def rendered(*values):
    done = helm("template bank", *REQUIRED, *values)
    assert done.returncode == 0, done.stderr
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(done.stdout) if one}


def compose(**variables):
    return tool("docker-compose", "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json", **variables)


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def test_the_chart_passes_the_linter_and_asks_for_what_it_lacks():
    assert helm("lint --strict", *REQUIRED).returncode == 0
    for value in REQUIRED:
        refused = helm("template bank", *(other for other in REQUIRED if other != value))
        assert refused.returncode and f"Set {value.partition('=')[0]}" in refused.stderr
    assert rendered("keysSecret=", 'settings=keys_vault = "secret/router"')


def test_the_charts_parts_fit_each_other():
    objects = rendered("replicas=3")
    pods = {name: one["spec"]["template"] for (_, name), one in objects.items() if "template" in one.get("spec", {})}
    selector = objects["Service", "bank"]["spec"]["selector"]
    settings = Settings(environment="prod", **tomllib.loads(objects["ConfigMap", "bank"]["data"]["router.toml"]))

    assert objects["Deployment", "bank"]["spec"]["replicas"] == 3 and len(pods) == 3
    assert [name for name, pod in pods.items() if selector.items() <= pod["metadata"]["labels"].items()] == ["bank"]
    assert "bank" in settings.server.allowed_hosts
    for pod in (pod["spec"] for pod in pods.values()):
        [container] = pod["containers"]
        assert container["image"] == f"example/router:{VERSION}"
        assert {mount["name"] for mount in container["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}
        assert pod["terminationGracePeriodSeconds"] > settings.server.drain_s + 5
        assert f"\nUSER {pod['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()


def test_a_pod_can_write_archives_only_to_a_volume_that_outlasts_it():
    def archive_of(*values):
        server = rendered(*values)["Deployment", "bank"]
        [mount] = (one for one in container_of(server)["volumeMounts"] if one["mountPath"] == "/var/lib/router/archive")
        [volume] = (one for one in server["spec"]["template"]["spec"]["volumes"] if one["name"] == mount["name"])
        return mount["readOnly"], volume.get("persistentVolumeClaim")

    assert archive_of() == (True, None)
    assert archive_of("archiveClaim=audit") == (False, {"claimName": "audit"})


def test_compose_needs_a_password_and_runs_what_the_chart_does():
    assert "POSTGRES_PASSWORD" in compose().stderr
    services, objects = json.loads(compose(POSTGRES_PASSWORD="secret").stdout)["services"], rendered()

    assert services["migrate"]["command"] == container_of(objects["Job", "bank-migration"])["args"]
    assert services["scheduler"]["command"] == container_of(objects["Deployment", "bank-scheduler"])["args"]
    assert services["server"]["image"].endswith(f":{VERSION}")
    assert Settings(environment="prod", **tomllib.loads((ROOT / "deploy/router.toml").read_text()))


class Image:
    """Takes the Dockerfile's steps below a folder that stands for the root. It makes no user, and changes to none."""

    def __init__(self, root):
        text = re.sub(r"(?<![\w.])/(opt|var/lib)/", rf"{root}/\1/", (ROOT / "Dockerfile").read_text())
        lines = [line.split(maxsplit=1) for line in text.replace("\\\n", " ").splitlines() if line[:1].isupper()]
        self.last = dict(lines)
        self.variables = dict(pair.replace("$PATH", os.defpath).split("=") for pair in self.last["ENV"].split())
        self.home = Path(self.variables["ROUTER_HOME"])
        self.home.mkdir(parents=True)
        self._copy_context(root / "opt/source")
        (root / "opt/router").mkdir()
        (root / "opt/router/venv").symlink_to(os.environ["ROUTER_TEST_VENV"])
        outside = {name: value for name, value in os.environ.items() if not name.startswith(("ROUTER_", "PYTHON"))}
        # Compiling takes most of an install's time. pip reads this variable the wrong way round.
        outside["PIP_NO_COMPILE"] = "0"
        for step in (step for word, step in lines if word == "RUN" and not step.startswith(("python -m", "useradd"))):
            subprocess.run(step, shell=True, check=True, cwd=root, env=outside)
        shutil.rmtree(root / "opt/source")

    def _copy_context(self, folder):
        folder.mkdir(parents=True)
        for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)

    @contextmanager
    def started(self, arguments):
        command = [*json.loads(self.last["ENTRYPOINT"]), *arguments]
        with subprocess.Popen(command, env=self.variables, cwd=self.home, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments):
        with self.started(arguments) as process:
            output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
        return output

    def is_healthy(self, port):
        command = json.loads(self.last["HEALTHCHECK"].partition("CMD")[2].replace("8000", port))
        return subprocess.run(command, env=self.variables, capture_output=True, check=False).returncode == 0


@pytest.fixture
def image(tmp_path):
    made = Image(tmp_path)
    made.variables |= {"ROUTER_DATABASE_URL": new_database(), "HF_HUB_OFFLINE": "1"}
    return made


def test_the_image_migrates_serves_with_its_own_model_and_stops(image):
    objects = rendered()
    image.run(*container_of(objects["Job", "bank-migration"])["args"])
    (image.home / "router.toml").write_text(objects["ConfigMap", "bank"]["data"]["router.toml"] + "\ngrace_s = 0\n")
    token = image.run(*shlex.split("keys create ops --access admin --actor ops")).strip()
    findings = {one["check"]: one["status"] for one in json.loads(image.run("doctor", "--json"))["findings"]}

    assert findings["embedding model"] == findings["keys"] == "ok"

    on_loopback = [{"0.0.0.0": "127.0.0.1", "8000": "0"}.get(word, word) for word in json.loads(image.last["CMD"])]
    with image.started(on_loopback) as server:
        url = re.fullmatch(r"Serving prod at (\S+)\n", server.stdout.readline())[1]
        port, deadline = url.rpartition(":")[2], time.monotonic() + 60
        while not image.is_healthy(port):
            assert time.monotonic() < deadline
        container = container_of(objects["Deployment", "bank"])
        with httpx.Client(base_url=url, trust_env=False) as http:
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert http.get(container[probe]["httpGet"]["path"], headers={"Host": "pod"}).status_code == 200
            assert http.get("/v1/apis", headers={"Host": "bank", "Authorization": f"Bearer {token}"}).status_code == 200
        server.terminate()

        assert server.wait(60) == 0
    assert not image.is_healthy(port)

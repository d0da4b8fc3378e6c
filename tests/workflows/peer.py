"""Runs one workflow with arazzo-runner, in that package's own environment, and prints its outputs.

Its arguments are the Arazzo file, its one spec, the origin to call, the workflow's id, and the inputs as JSON.
"""

import json
import sys
from pathlib import Path

import requests
import yaml
from arazzo_runner import ArazzoRunner


class OneOrigin(requests.Session):
    """Sends only to the test's server, whatever the files say."""

    def __init__(self, origin):
        super().__init__()
        self.origin, self.trust_env = origin, False

    def send(self, request, **options):
        assert request.url.startswith(f"{self.origin}/"), request.url
        return super().send(request, **options | {"allow_redirects": False})


def main(file, spec_file, origin, workflow, inputs):
    document, spec = (yaml.safe_load(Path(one).read_text()) for one in (file, spec_file))
    sources = {document["sourceDescriptions"][0]["name"]: spec | {"servers": [{"url": origin}]}}
    result = ArazzoRunner(document, sources, OneOrigin(origin)).execute_workflow(workflow, json.loads(inputs))
    print(json.dumps(result.outputs))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A worker for the peers' venv: FastMCP's BM25 search. Usage: search_fastmcp.py SPEC.json...

It calls the server's search tool directly, which spares FastMCP the cost of its client.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from workers import serve


def refuse(request):
    raise RuntimeError("The benchmark calls no API.")


def main():
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    os.environ["FASTMCP_LOG_LEVEL"] = "ERROR"
    import httpx2
    from fastmcp import FastMCP
    from fastmcp.server.providers.openapi import OpenAPIProvider
    from fastmcp.server.transforms.search import BM25SearchTransform

    client = httpx2.AsyncClient(base_url="http://nowhere.invalid", transport=httpx2.MockTransport(refuse))
    server = FastMCP("peer")
    for file in map(Path, sys.argv[1:]):
        server.add_provider(OpenAPIProvider(json.loads(file.read_bytes()), client=client))
    with asyncio.Runner() as runner:
        operations = len({tool.name for tool in runner.run(server.list_tools())})
        server.add_transform(BM25SearchTransform(max_results=10))

        def search(intent):
            return len(runner.run(server.call_tool("search_tools", {"query": intent})).structured_content["result"])

        serve(search, operations)


if __name__ == "__main__":
    main()

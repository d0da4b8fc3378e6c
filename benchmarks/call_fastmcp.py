"""A worker for the peers' venv: FastMCP's ungoverned call. Usage: call_fastmcp.py ORIGIN client|direct"""

import asyncio
import os
import sys

from quick_provider import spec
from workers import serve


def main():
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    os.environ["FASTMCP_LOG_LEVEL"] = "ERROR"
    import httpx2
    from fastmcp import Client, FastMCP

    origin, way = sys.argv[1:]
    http = httpx2.AsyncClient(base_url=origin, headers={"X-Key": "benchmark-key"}, trust_env=False)
    server = FastMCP.from_openapi(spec(origin), client=http)
    with asyncio.Runner() as runner:
        door = runner.run(Client(server).__aenter__()) if way == "client" else server
        serve(lambda symbol: len(runner.run(door.call_tool("quote", {"symbol": symbol})).structured_content), 1)
        if way == "client":
            runner.run(door.__aexit__(None, None, None))


if __name__ == "__main__":
    main()

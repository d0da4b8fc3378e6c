"""A worker: the router's `find`, as an agent calls it. Usage: search_router.py HOME"""

import sys

from workers import serve

from router import Caller, Router

if __name__ == "__main__":
    with Router.open(sys.argv[1], variables=False) as router:
        tools = router.toolbox(Caller(agent="benchmark"))
        serve(lambda intent: len(tools.find(intent, limit=10).candidates), sum(api.operations for api in router.apis()))

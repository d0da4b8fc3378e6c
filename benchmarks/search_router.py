"""A worker: the router's `find`, as an agent calls it. Usage: search_router.py HOME"""

import sys
from pathlib import Path

from workers import serve

from router import Caller, Router

_POLICY = """\
permit (principal, action, resource);
forbid (principal, action, resource) when { resource.effect == "write" };
"""

if __name__ == "__main__":
    with Router.open(sys.argv[1], variables=False) as router:
        (rules := Path(sys.argv[1], "read-only.cedar")).write_text(_POLICY)
        router.policy.load(rules)
        tools = router.toolbox(Caller(agent="benchmark"))
        serve(lambda intent: len(tools.find(intent, limit=10).candidates), sum(api.operations for api in router.apis()))

"""Recall@10 on the tuning and the held-out half of each retrieval set, and with each lever switched off.

Usage: levers.py SETS HOMES, where HOMES holds a router for each set, under the set's name, with its specs onboarded.
"""

import argparse
import hashlib
import json
import math
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from router import Caller, Router
from router.discovery import finder
from router.discovery.weights import WEIGHTS

WITHOUT = {
    "vectors": {"vectors": 0},
    "concepts": {"concepts": 0},
    "words": {"words": 0},
    "clauses": {"clause_cost": 9, "covered": 0},
    "prerequisites": {"prerequisite_cost": math.inf},
    "priors": dict.fromkeys(("provider", "context", "action", "effect", "lookup", "placeholder"), 0),
}


def digest(query):
    return hashlib.sha256(query["intent"].encode()).digest()


def recall(tools, queries, **changes):
    def met(query):
        found = {(one.operation.api, one.operation.method, one.operation.path) for one in find(query).candidates}
        needs = query["relevant"]
        return statistics.mean(any((one["api"], one["method"], one["path"]) in found for one in need) for need in needs)

    def find(query):
        return tools.find(query["intent"], limit=10)

    with patch.object(finder, "find", partial(finder.find, weights=replace(WEIGHTS, **changes))):
        return statistics.mean(map(met, queries))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("homes", type=Path)
    parser.add_argument("--most", type=int, default=150, help="the most intents in a half")
    options = parser.parse_args()
    print("set", "tuning", "held out", *(f"no {name}" for name in WITHOUT), sep=" | ")
    for file in sorted(options.sets.glob("*/queries.jsonl")):
        queries = sorted(map(json.loads, file.read_bytes().splitlines()), key=lambda query: digest(query)[1:])
        served = [query for query in queries if query["relevant"]]
        tuning, held = ([one for one in served if digest(one)[0] % 2 == half][: options.most] for half in (0, 1))
        with Router.open(options.homes / file.parent.name) as router:
            tools = router.toolbox(Caller(agent="levers"))
            figures = [recall(tools, tuning), recall(tools, held)]
            figures += [recall(tools, held, **changes) for changes in WITHOUT.values()]
        print(file.parent.name, *(f"{figure:.2f}" for figure in figures), sep=" | ", flush=True)


if __name__ == "__main__":
    main()

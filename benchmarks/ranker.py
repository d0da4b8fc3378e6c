"""Tune the ranker's weights by leaving one whole set out, and report the figures on the set left out.

Each folder of SETS has a `queries.jsonl`. HOMES holds a router for each set, under the set's name, with its specs
onboarded and embedded. One find of each intent gives a table of signals, and the tuning reads only those tables.
"""

import argparse
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from router import Caller, Router
from router.discovery import confidence, finder
from router.discovery.ranking import scale_clauses
from router.discovery.weights import WEIGHTS, Weights

NAMES = list(asdict(WEIGHTS))
START = Weights(**dict.fromkeys(NAMES, 0.1))
"""Every tuning starts from equal weights, so that the shipped ones carry nothing over from the set left out."""
FACTORS = (2, 1.4)
LEAST_GAIN = 0.0003
HEAVIEST = 0.6
"""Without a bound, a term that only one of the sets exercises grows until it drowns the rest."""
KEPT = 64
"""The operations of a pool that a table keeps."""
UNSERVED_DOUBTED = 0.88


def key(operation):
    return operation.api, operation.method, operation.path


def wanted(query):
    return [{(one["api"], one["method"], one["path"]) for one in need} for need in query["relevant"]]


def finds(home, queries, weights=WEIGHTS, vectors=True):
    """Yield each query's selection, with the ranking and the eligible positions that it was made from."""
    with (
        Router.open(home) as router,
        patch.object(finder, "find", partial(finder.find, weights=weights)),
        patch.object(finder, "_embedded", finder._embedded if vectors else lambda *_, **__: None),
        patch.object(finder, "is_confident", wraps=finder.is_confident) as judged,
    ):
        tools = router.toolbox(Caller(agent="ranker"))
        for query in queries:
            judged.reset_mock()
            selection = tools.find(query["intent"], limit=10)
            yield query, selection, *(judged.call_args.args if judged.called else (None, []))


def figures(found):
    """Return Recall@10, and how often the first result is right."""
    recalls, firsts = [], []
    for query, selection, *_ in found:
        if needs := wanted(query):
            keys = [key(candidate.operation) for candidate in selection.candidates]
            recalls.append(statistics.mean(not need.isdisjoint(keys) for need in needs))
            firsts.append(any(not need.isdisjoint(keys[:1]) for need in needs))
    return statistics.mean(recalls), statistics.mean(firsts)


class Table:
    """A set's signals, with a row for each sentence and clause. It ranks without folding and prerequisites."""

    def __init__(self, found):
        signals, rest, owners, labels, askers, self.margins = [], [], [], [], [], []
        for query, _, ranking, eligible in found:
            margin = confidence.margin(ranking.needs[0], eligible) if eligible else -1
            self.margins.append((margin, bool(query["relevant"])))
            if not (ranking and query["relevant"]):
                continue
            kept = np.argsort(-ranking.merged)[:KEPT]
            padding, number = (0, KEPT - len(kept)), owners[-1] + 1 if owners else 0
            for scores in ranking.needs:
                self.names = list(scores.signals)
                values = np.array(list(scores.signals.values()))[:, kept]
                signals.append(np.pad(values, ((0, 0), padding)))
                rest.append(np.pad(scores.total[kept] - self.vector(WEIGHTS) @ values, padding, constant_values=-1))
                owners.append(number)
            keys = [key(ranking.pool[at].profile.operation) for at in kept]
            labels += [np.pad([one in need for one in keys], padding) for need in wanted(query)]
            askers += [number] * len(query["relevant"])
        self.signals, self.rest = np.array([one.T for one in signals], np.float32), np.array(rest, np.float32)
        self.owners, self.labels, self.askers = np.array(owners), np.array(labels), np.array(askers)
        self.wholes = np.flatnonzero(np.diff(self.owners, prepend=-1))
        self.known = {}

    def vector(self, weights):
        return np.array([getattr(weights, name) for name in self.names], np.float32)

    def quality(self, weights):
        if weights not in self.known:
            self.known[weights] = self._quality(weights)
        return self.known[weights]

    def _quality(self, weights):
        """Return a smooth mix of Recall@10 and reciprocal rank, since recall alone moves in steps."""
        totals = self.signals @ self.vector(weights) + self.rest
        rows = scale_clauses(totals, totals[self.wholes][self.owners], weights)
        # Among equals the earlier clause leads, and a tie must not count as a first place for each.
        rows -= 1e-5 * (np.arange(len(rows)) - self.wholes[self.owners])[:, None]
        rows[self.wholes] = totals[self.wholes]
        merged = np.maximum.reduceat(rows, self.wholes)[self.askers]
        ranks = (merged > np.where(self.labels, merged, -np.inf).max(axis=1, keepdims=True)).sum(axis=1)
        gains = 0.7 / (1 + (ranks / 9.5) ** 3) + 0.3 / (1 + ranks)
        return float(np.mean(np.bincount(self.askers, gains) / np.bincount(self.askers)))


def quality(sets, weights):
    """Each set has a table with vectors and one without, which counts a quarter."""
    return statistics.fmean(0.75 * full.quality(weights) + 0.25 * plain.quality(weights) for full, plain in sets)


def tuned(sets, weights=START):
    """Scale one weight at a time for as long as that helps, in large steps and then in small ones."""
    for factor in FACTORS:
        for name in NAMES * 2:
            for step in (factor, 1 / factor):
                while True:
                    trial = replace(weights, **{name: min(round(getattr(weights, name) * step, 2), HEAVIEST)})
                    if quality(sets, trial) < quality(sets, weights) + LEAST_GAIN:
                        break
                    weights = trial
    return weights


def report_terms(tables, folds, on_all):
    print("term | shipped | tuned on all | mean gain on the set left out | greatest gain")
    for name in NAMES:
        gains = {
            left: quality([tables[left]], weights) - quality([tables[left]], replace(weights, **{name: 0}))
            for left, weights in folds.items()
        }
        best = max(gains, key=gains.get)
        gain = f"{statistics.mean(gains.values()):+.4f} | {gains[best]:+.3f} on {best}"
        print(name, getattr(WEIGHTS, name), getattr(on_all, name), gain, sep=" | ", flush=True)


def report_doubt(tables):
    """The threshold left out is the lowest that doubts enough of the other sets' unserved intents."""
    print("set | served doubted | unserved doubted | the same two with the threshold left out")
    for left, (table, _) in tables.items():
        others = [margin for name in tables if name != left for margin, met in tables[name][0].margins if not met]
        cells = []
        for shift in (0, np.quantile(others, UNSERVED_DOUBTED) if others else 0):
            for served in (True, False):
                doubted = [margin < shift for margin, met in table.margins if met == served]
                cells.append(f"{sum(doubted)} of {len(doubted)}")
        print(left, *cells, sep=" | ", flush=True)


def tabled(run):
    """Return a set's two tables, and its figures with the shipped weights."""
    full, plain = list(run()), list(run(vectors=False))
    return (Table(full), Table(plain)), (*figures(full), figures(plain)[0])


def scored(run, weights):
    return figures(run(weights))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("homes", type=Path)
    parser.add_argument("--most", type=int, default=300, help="use a seeded sample of this many intents a set")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    runs = {}
    for file in sorted(options.sets.glob("*/queries.jsonl")):
        name, queries = file.parent.name, [json.loads(line) for line in file.read_bytes().splitlines()]
        queries = random.Random(0).sample(queries, len(queries))[: options.most]
        runs[name] = partial(finds, options.homes / name, queries)
    with ProcessPoolExecutor(options.jobs) as pool:
        pairs, shipped = zip(*pool.map(tabled, runs.values()), strict=True)
        tables = dict(zip(runs, pairs, strict=True))
        report_doubt(tables)
        others = [[pair for name, pair in tables.items() if name != left] for left in tables]
        on_all, *folds = pool.map(tuned, [pairs, *others])
        report_terms(tables, dict(zip(runs, folds, strict=True)), on_all)
        print("set | left out: Recall@10 | first right | shipped: Recall@10 | first right | Recall@10 without vectors")
        for name, left_out, with_shipped in zip(runs, pool.map(scored, runs.values(), folds), shipped, strict=True):
            print(name, *(f"{figure:.3f}" for figure in (*left_out, *with_shipped)), sep=" | ", flush=True)


if __name__ == "__main__":
    main()

"""Time onboarding with `infer` beside onboarding without it, and run inference over the whole directory.

Each onboarding is the first in a new process and an empty home. Exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import catalogs
from find_scale import HERE, TOOLS, judge
from workers import peak_mb

from router import Router

_ROUNDS = 3
_MOST_MB = 2000


def onboard(folder, infer):
    """Return the processor time and peak memory of one onboarding, and what it made."""
    os.environ["ROUTER_SEARCH_MODEL"] = "none"
    with tempfile.TemporaryDirectory(prefix="router-bench-") as home, Router.open(home) as router:
        started = time.process_time()
        report = router.onboard(folder, infer=infer)
        return {
            "seconds": time.process_time() - started,
            "peak_mb": peak_mb(),
            "apis": len(report.apis),
            "operations": sum(api.operations for api in report.apis),
            "rejected": len(report.rejected),
            "without_entries": [api.name for api in report.apis if "Nothing was inferred" in " ".join(api.warnings)],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--finance", type=Path, default=HERE.parent.parent / "shared" / "specs" / "finance")
    parser.add_argument("--directory", type=Path, help=f"the `api` folder of {catalogs.DIRECTORY}; else npm fetches it")
    options = parser.parse_args()
    rounds = [[catalogs.apart(onboard, options.finance, infer) for infer in (False, True)] for _ in range(_ROUNDS)]
    plain_s, inferred_s = (statistics.median(run["seconds"] for run in runs) for runs in zip(*rounds, strict=True))
    print(f"finance: {plain_s:.2f} s without infer, {inferred_s:.2f} s with it", flush=True)
    whole = catalogs.apart(onboard, options.directory or catalogs.fetch_directory(TOOLS), True)
    print(f"directory: {whole}")
    met = [
        judge("infer / without", inferred_s / plain_s, "at most 2", inferred_s <= 2 * plain_s),
        judge("peak GB", whole["peak_mb"] / 1000, "under 2", whole["peak_mb"] < _MOST_MB),
    ]
    return 0 if all(met) and not whole["rejected"] else 1


if __name__ == "__main__":
    sys.exit(main())

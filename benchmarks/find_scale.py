"""Time a one-need `find`, filter, policy and audit included, on a small and a large catalog, beside FastMCP's search.

Exits with 1 if a target is missed or an operation is lost.
"""

import argparse
import os
import platform
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import catalogs
from workers import Worker

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / ".tools"
INTENTS = [line for line in (HERE / "intents.txt").read_text().splitlines() if not line.startswith("#")]


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    sets = HERE.parent.parent / "shared" / "retrieval"
    parser.add_argument("--sets", type=Path, default=sets, help="the folder that holds finance/ and seal-tools/")
    parser.add_argument("--directory", type=Path, help=f"the `api` folder of {catalogs.DIRECTORY}; else npm fetches it")
    parser.add_argument("--keep", type=Path, help="keep the catalogs here and reuse them")
    parser.add_argument("--rounds", type=int, default=3, help="timed passes over the intents")
    parser.add_argument("--peers", type=Path, default=TOOLS / "peers", help="the venv that holds FastMCP")
    options = parser.parse_args()
    needed = [options.sets / "finance", options.sets / "seal-tools", options.peers, options.directory]
    if missing := [folder for folder in needed if folder and not folder.is_dir()]:
        parser.error(f"there is no folder {missing[0]}; `make bench` installs the peers, and --sets names the specs")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def prepare(home, specs, directory=None, smaller=None):
    """Build a catalog and report on it. True if it has every operation."""
    print(f"{home.name} catalog", flush=True)
    made = catalogs.build(home, specs, directory, smaller)
    when = ", in an earlier run" if made["kept"] else ""
    print(f"  onboarded without vectors in {made['onboard_s']:.1f} s, peak {made['onboard_mb']:,.0f} MB{when}")
    print(f"  {made['served']:,} operations of {made['written']:,} written; {len(made['lost'])} specs lost any")
    for line in made["lost"]:
        print(f"    {line}")
    if "vectors" in made:
        print(f"  vectors: {made['vectors']}")
        print(f"  Router.embed() took {made['embed_s']:.1f} s, peak {made['embed_mb']:,.0f} MB", flush=True)
    return not made["lost"]


def measure(workers, rounds):
    """Each worker's answers, by round. The first round is untimed; the order turns, so that drift falls on all."""
    answers = {worker: [] for worker in workers}
    for number in range(rounds + 1):
        turn = number % len(workers)
        for worker in workers[turn:] + workers[:turn]:
            # The warm-up has other words, so that the first timed round meets no cache of whole intents.
            answers[worker].append([worker.search(intent if number else f"please {intent}") for intent in INTENTS])
    return {worker: passes[1:] for worker, passes in answers.items()}


def summarise(worker, passes):
    """Print a row, and return the median."""
    answers = [answer for one in passes for answer in one]
    if not any(answer["found"] for answer in answers):
        raise SystemExit(f"{worker.label} found nothing for any intent, so its time says nothing.")
    times = [answer["ms"] for answer in answers]
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    found = statistics.mean(answer["found"] for answer in answers)
    by_round = " ".join(f"{statistics.median(answer['ms'] for answer in one):.1f}" for one in passes)
    print(
        f"{worker.label:8} {worker.operations:>10,} {median:>9.1f} {slow:>8.1f} {found:>8.1f}"
        f" {answers[-1]['peak_mb']:>8,.0f}  {by_round}"
    )
    return median


def judge(label, ratio, target, met):
    print(f"{label:16} {ratio:5.2f}  target: {target:10} {'met' if met else 'MISSED'}")
    return met


def main():
    options = parse()
    specs = catalogs.spec_files(options.sets / "finance")
    directory = (options.directory or catalogs.fetch_directory(TOOLS)).resolve()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with ExitStack() as stack:
        homes = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="router-bench-")))
        whole = [prepare(homes / "small", specs), prepare(homes / "large", specs, directory, homes / "small")]
        peer_specs = catalogs.spec_files(options.sets / "seal-tools")
        sides = [
            ("small", sys.executable, "search_router.py", homes / "small"),
            ("large", sys.executable, "search_router.py", homes / "large"),
            ("FastMCP", options.peers / "bin" / "python", "search_fastmcp.py", *peer_specs),
        ]
        answers = measure([stack.enter_context(closing(Worker(*side))) for side in sides], options.rounds)
    print(f"\n{len(INTENTS)} intents, {options.rounds} rounds, default model; only stored vectors are synthetic")
    print(f"{'':8} operations median ms   p95 ms  results  peak MB  median of each round")
    small, large, peer = (summarise(worker, passes) for worker, passes in answers.items())
    met = [
        judge("large / small", large / small, "at most 2", large <= 2 * small),
        judge("large / FastMCP", large / peer, "under 1", large < peer),
    ]
    return 0 if all(whole + met) else 1


if __name__ == "__main__":
    sys.exit(main())

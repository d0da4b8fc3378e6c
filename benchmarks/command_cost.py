"""Time `router --help` and `router describe` beside a process that only imports httpx. Exits with 1 on a miss."""

import argparse
import compileall
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import quick_provider
from call_cost import make_home
from find_scale import judge

import router

_TARGETS = {"--help": 1.5, "describe": 4}


def run(arguments):
    """Return the seconds that one process takes, by the clock and of the processor."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    # An installed package comes compiled, as httpx does. A clone may not be.
    compileall.compile_dir(Path(router.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory(prefix="router-bench-") as home, quick_provider.running() as origin:
        make_home(Path(home), origin)
        sides = {
            "httpx": ["-c", "import httpx"],
            "--help": ["-m", "router", "--help"],
            "describe": ["-m", "router", "--home", home, "describe", "quotes/quote", "--role", "advisor"],
        }
        # The sides take turns, so that drift falls on all. The first round warms the disk's cache.
        rounds = [{name: run(arguments) for name, arguments in sides.items()} for _ in range(options.rounds + 1)][1:]
    wall, used = ({name: statistics.median(one[name][kind] for one in rounds) for name in sides} for kind in (0, 1))
    for name in sides:
        print(f"{name:8} {wall[name]:.2f} s; processor {used[name]:.2f} s, {used[name] / used['httpx']:.2f} of httpx")
    met = [
        judge(f"{name} / httpx", ratio := wall[name] / wall["httpx"], f"at most {most}", ratio <= most)
        for name, most in _TARGETS.items()
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Measure the memory of exporting and archiving as the log grows tenfold, and time `verify` from a checkpoint.

Exits with 1 if any step takes a quarter more memory on the large log, or if verifying its last hundredth from a
checkpoint is not ten times as fast as verifying all of it.
"""

import argparse
import multiprocessing
import os
import platform
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from audit_scale import START, fill

from router import Router
from router.model.clock import Clock

LATER = START + timedelta(days=400)


class Later(Clock):
    def now(self):
        return LATER


def export(router, size):
    for format in ("jsonl", "csv", "turtle"):
        assert sum(1 for _ in router.compliance.export(format)) >= size


def bundle(router, size):
    with tempfile.TemporaryDirectory() as folder:
        assert router.audit.bundle(None, None, Path(folder, "bundle.jsonl")).records == size


def archive(router, size):
    assert router.audit.archives.add(LATER - timedelta(days=2)).records == size


def verify_archives(router, size):
    found = router.audit.verify(archives=True)
    assert (found.ok, found.archived, found.skipped) == (True, size, 0), found


def measured(step, home, size):
    """Seconds, and the peak resident megabytes of this process."""
    with Router.open(home, variables=False, clock=Later()) as router:
        started = time.perf_counter()
        step(router, size)
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.perf_counter() - started, int(peak_kb) / 1024


def checkpoint_ratio(home, size):
    """Fill the log, and return how many times faster its last hundredth verifies than all of it."""
    fill(home, 0, kept_size := size - size // 100)
    with Router.open(home, variables=False) as router:
        kept = router.audit.checkpoint()
    fill(home, kept_size, size)
    seconds = []
    with Router.open(home, variables=False) as router:
        for from_checkpoint, count in ((False, size), (True, size - kept_size)):
            started = time.perf_counter()
            found = router.audit.verify(kept, from_checkpoint=from_checkpoint)
            seconds.append(time.perf_counter() - started)
            assert (found.ok, found.sealed) == (True, count), found
    print(f"verify {size:,}: {seconds[0]:.2f} s; its last hundredth from a checkpoint: {seconds[1]:.3f} s", flush=True)
    return seconds[0] / seconds[1]


def megabytes_in_use(home):
    with closing(sqlite3.connect(home / "router.db")) as database:
        pages, free, each = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * each / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000, help="a multiple of 2,000; the large log has ten times it")
    small = parser.parse_args().small
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    with tempfile.TemporaryDirectory() as folder:
        homes = {size: Path(folder, str(size)) for size in (small, small * 10)}
        fill(homes[small], 0, small)
        speedup = checkpoint_ratio(large := homes[small * 10], small * 10)
        before, growths = megabytes_in_use(large), []
        for step in (export, bundle, archive, verify_archives):
            found = []
            for size, home in homes.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    found.append(fresh.submit(measured, step, home, size).result())
            growths.append(found[1][1] / found[0][1])
            figures = "  ".join(f"{seconds:6.1f} s {peak:4.0f} MB" for seconds, peak in found)
            print(f"{step.__name__:16} {figures}  memory ratio {growths[-1]:.2f}", flush=True)
        files = sum(file.stat().st_size for file in (large / "archive").iterdir()) / 2**20
        print(f"database {before:.0f} MB before, {megabytes_in_use(large):.0f} MB after; files {files:.0f} MB")
    return max(growths) > 1.25 or speedup < 10


if __name__ == "__main__":
    sys.exit(main())

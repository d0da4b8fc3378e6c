"""Time indexed audit queries, and measure the memory of `verify`, at 100,000 and at 1,000,000 records.

Exits with 1 if a query takes twice as long on the large log, or `verify` a quarter more memory.
"""

import argparse
import multiprocessing
import os
import platform
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from router import Router
from router.audit import Event, chain, rows, search_terms
from router.model.clock import to_micros

START = datetime(2031, 1, 1, tzinfo=UTC)
BATCH = 200
ROWS = 50


def record(number):
    """Two records a call, a second apart. Every fifth call has personal values."""
    call, is_outcome = divmod(number, 2)
    event = Event(
        kind="outcome" if is_outcome else "intent",
        call_id=f"call{call}",
        attempt=1,
        run_id=f"run{call // 5}",
        trace_id=f"trace{call // 5}",
        agent=f"agent{call % 20}",
        user=f"user{call % 500}",
        api=f"api{call % 50}",
        version=call % 7 + 1,
        operation=f"api{call % 50}/op{call % 200}",
        outcome=("unavailable" if call % 101 == 0 else "ok") if is_outcome else None,
    )
    personal = {"arguments": {"account": f"GB{call % 2500}", "amount": call}} if number % 10 == 0 else None
    return event, personal


def fill(home, start, end):
    """Write the rows that `append` and the sealer would, without a transaction for each. `verify` checks them."""
    with Router.open(home, variables=False) as router:
        key, last = router.audit.keys.current(), router.audit.checkpoint()
    signer, head = chain.CheckpointSigner(key, last.origin), bytes.fromhex(last.hash)
    with closing(sqlite3.connect(home / "router.db")) as database:
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-400000")
        for first in range(start, end, BATCH):
            made = {"records": [], "values": [], "terms": [], "links": []}
            for number in range(first, min(first + BATCH, end)):
                (event, personal), seq, now = record(number), number + 1, START + timedelta(seconds=number)
                row, values = rows.build_rows(key, event, personal, now)
                head = chain.extend(head, seq, chain.digest(row["body"]))
                made["records"].append(row | {"seq": seq, "sealed": True})
                made["links"].append({"position": seq, "seq": seq, "record_id": row["id"], "hash": head})
                if values:
                    made["values"].append(values)
                    made["terms"] += (
                        {"term": t, "at": row["at"], "seq": seq} for t in search_terms.of_values(key, personal)
                    )
            signed = vars(signer.checkpoint(seq, head, now)) | {"at": to_micros(now)}
            made["checkpoints"] = [{name: value for name, value in signed.items() if name != "origin"}]
            for table, new in made.items():
                insert = f"INSERT INTO audit_{table} ({', '.join(new[0])}) VALUES ({', '.join('?' * len(new[0]))})"
                database.executemany(insert, (tuple(one.values()) for one in new))
        database.commit()
        database.execute("PRAGMA journal_mode=WAL")


def queries(random, size):
    call = random.randrange(size // 20) * 5 + size // 4
    since = START + timedelta(seconds=random.randrange(size // 2))
    return {
        "call": {"call_id": f"call{call}"},
        "trace": {"trace_id": f"trace{call // 5}"},
        "agent, newest first": {"agent": f"agent{call % 20}", "newest_first": True},
        "user, from a time": {"user": f"user{call % 500}", "since": since},
        "API and version": {"api": f"api{call % 50}", "version": call % 7 + 1, "since": since},
        "operation": {"operation": f"api{call % 50}/op{call % 200}", "since": since},
        "outcome": {"outcome": "unavailable", "since": since},
        "one hour": {"since": since, "until": since + timedelta(hours=1)},
        "value, in one record": {"value": call},
        "value, in many": {"value": f"GB{call % 2500}", "limit": 10},
    }


def time_queries(homes):
    """The logs take turns, so that other load on the machine falls on both."""
    routers, random, times = {size: Router.open(home, variables=False) for size, home in homes.items()}, Random(1), {}
    for _ in range(100):
        for size, router in routers.items():
            for name, filters in queries(random, size).items():
                started = time.perf_counter()
                assert list(router.audit.records(**{"limit": ROWS} | filters)), name
                times.setdefault(name, {}).setdefault(size, []).append((time.perf_counter() - started) * 1000)
    for router in routers.values():
        router.close()
    return {name: [statistics.median(one) for one in by_size.values()] for name, by_size in times.items()}


def verify(home, size):
    """Seconds, and the peak resident megabytes of this process. getrusage would count its parent's too."""
    with Router.open(home, variables=False) as router:
        started = time.perf_counter()
        found = router.audit.verify()
    assert (found.ok, found.sealed) == (True, size), found
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.perf_counter() - started, int(peak_kb) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--small", type=int, default=100_000, help="a multiple of 10,000; the large log has ten times it"
    )
    small = parser.parse_args().small
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    with tempfile.TemporaryDirectory() as folder:
        homes = {size: Path(folder, str(size)) for size in (small, small * 10)}
        fill(homes[small], 0, small)
        shutil.copytree(*homes.values())
        fill(homes[small * 10], small, small * 10)
        times, peaks = time_queries(homes), []
        for name, (less, more) in times.items():
            print(f"{name:22} {less:6.2f} ms {more:6.2f} ms  ratio {more / less:.2f}", flush=True)
        for size, home in homes.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, peak = fresh.submit(verify, home, size).result()
            peaks.append(peak)
            megabytes = (home / "router.db").stat().st_size / 2**20
            print(f"verify {size:,} records ({megabytes:.0f} MB): {seconds:.1f} s, peak {peak:.0f} MB")
    return any(more > 2 * less for less, more in times.values()) or peaks[1] > 1.25 * peaks[0]


if __name__ == "__main__":
    sys.exit(main())

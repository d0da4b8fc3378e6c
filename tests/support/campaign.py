"""Providers that fail by a seed, and the calls that are made against them.

As a program it makes its share of the calls: `python -m tests.support.campaign HOME FIRST STEP COUNT`.
"""

import json
import logging
import socket
import struct
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from router import Caller, Router, RouterError
from tests.support.provider import drip, hang, reply

SEED = 4
USERS = 4


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()
    handler.close_connection = True


def not_http(handler):
    handler.wfile.write(b"\x00\xffgarbage " + echo(handler).encode() + b"\r\n\r\n")
    handler.close_connection = True


def echo(handler):
    return f"{handler.path} {handler.headers['Authorization']} {handler.headers['X-Key']}"


def echoing(make):
    return lambda handler: make(echo(handler))(handler)


FAULTS = {
    "time-out": (1, hang),
    "dripping body": (1, drip()),
    "reset": (20, reset),
    "429": (20, echoing(lambda said: reply({"error": said}, 429, {"Retry-After": "0"}))),
    "5xx": (30, echoing(lambda said: reply({"error": said}, 503))),
    "failure in a 200": (20, echoing(lambda said: reply({"Note": said}))),
    "broken JSON": (10, echoing(lambda said: reply('{"c": ' + said))),
    "deep JSON": (3, echoing(lambda said: reply("[" * 5000 + json.dumps(said) + "]" * 5000))),
    "not HTTP": (10, not_http),
}


class Faulty:
    """An answer. Its fault depends only on the seed, the call and the try, and not on how threads interleave."""

    def __init__(self, name, share):
        self.name, self.share = name, share
        self.faults, self.applied = Counter(), Counter()
        self._tries, self._keys, self._lock = Counter(), set(), threading.Lock()

    def __call__(self, handler):
        request = handler.received
        number, key = request.query.get("symbol") or request.json["number"], request.headers["Idempotency-Key"]
        with self._lock:
            self._tries[number] += 1
            random, fault = Random(f"{SEED} {self.name} {number} {self._tries[number]}"), None
            if random.random() < self.share:
                (fault,) = random.choices(list(FAULTS), [weight for weight, _ in FAULTS.values()])
                self.faults[fault] += 1
            # Most faults strike after the work is done, which is the case that tempts a second try.
            works = fault is None or (fault != "429" and random.random() < 0.7)
            if request.method == "POST" and works and (key is None or key not in self._keys):
                self._keys.add(key)
                self.applied[number] += 1
        said = echo(handler)
        (FAULTS[fault][1] if fault else reply({"c": number, "seen": said}, headers={"X-Seen": said}))(handler)


def user_of(number):
    return f"u{number // 20 % USERS}"


def make(router, number):
    """One call, as its kind, its outcome, and all that the caller was given. Each payment is asked for twice."""
    kind = {8: "keyed", 9: "plain"}.get(number % 10, "read")
    subject = number if kind == "read" else number // 20 * 20 + number % 10
    tools = router.toolbox(Caller(agent="campaign", user=user_of(number)))
    try:
        if kind == "read":
            result = tools.call_api("PriceTick", {"ticker": str(number)}, timeout_s=4)
            assert result.data["price"] == number
        else:
            body = {"number": subject}
            result = tools.call_api(f"{kind}/pay", {"body": body}, idempotency_key=f"k{subject}", timeout_s=2)
    except RouterError as error:
        return kind, subject, error.code, repr(error.to_dict())
    return kind, subject, "ok", repr(result)


def run(router, numbers, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda number: make(router, number), numbers))


if __name__ == "__main__":
    logging.basicConfig(level=logging.DEBUG)
    first, step, count = map(int, sys.argv[2:])
    with Router.open(sys.argv[1]) as opened:
        print("ready", flush=True)
        sys.stdin.readline()
        json.dump(run(opened, range(first, count, step), 4), sys.stdout)

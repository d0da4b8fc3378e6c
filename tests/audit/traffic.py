"""Processes that send payments until something stops them. Usage: traffic.py kills|full HOME"""

import gc
import itertools
import os
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import sqlalchemy.dialects.sqlite  # noqa: F401

from router import Caller, Router, RouterError
from router.audit import sealer


def pay(router, reference):
    router.toolbox(Caller(agent="payer")).call_api("payments/pay", {"body": {"reference": reference}})


def send_for_ever(router, name, ready):
    for number in itertools.count():
        pay(router, f"{name}n{number}")
        os.write(ready, b".")


def kills(home):
    """This process opens no database and starts no thread, so it is safe to fork."""
    # So that kills land in sealing too.
    sealer._PERIOD_S = 0.01
    random.seed(5)
    gc.freeze()
    for number in range(100):
        waiting, ready = os.pipe()
        if not (child := os.fork()):
            try:
                router = Router.open(home)
                threading.Thread(target=send_for_ever, args=(router, f"a{number}", ready)).start()
                send_for_ever(router, f"b{number}", ready)
            finally:
                os._exit(1)
        os.close(ready)
        os.read(waiting, 1)
        time.sleep(random.uniform(0, 0.02))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        os.close(waiting)


def full(home):
    with Router.open(home) as router:
        pay(router, "before")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (Path(home, "router.db-wal").stat().st_size, limits[1]))
        for _ in range(3):
            try:
                pay(router, "full")
            except RouterError as error:
                print(error.code)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        pay(router, "after")


if __name__ == "__main__":
    {"kills": kills, "full": full}[sys.argv[1]](sys.argv[2])

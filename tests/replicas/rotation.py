"""Rotating and retiring the keys while replicas, each with its own folder of keys, are asked for keyed payments."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.replicas.cluster import until


def rotate_under_load(load, replicas):
    """Each payment is asked for on every replica at once, and again when the first root key is gone."""
    audit, paid, done = load.router.audit, set(), threading.Event()

    def pay(replica, number):
        body = {"amount": 5, "currency": "GBP", "to": f"keyed{number}"}
        options = {"idempotency_key": f"key-{number}"}
        return load.post(replica, "call", name="pay/pay", arguments={"body": body}, options=options)

    def keep_paying(replica):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            if "data" in pay(replica, number):
                paid.add(number)

    def after_more_payments(**options):
        before = len(paid)
        until(lambda: len(paid) > before + 2, "payments")
        return audit.rotate_key(actor="ops", **options)

    answered = len(load.answers)
    with ThreadPoolExecutor(len(replicas)) as pool:
        work = [pool.submit(keep_paying, replica) for replica in replicas]
        try:
            assert after_more_payments().state == "rotated"
            waiting = after_more_payments(retire=True)
            assert waiting.state == "waiting"
            for replica in replicas:
                shutil.copy(waiting.root_key, replica.home / "keys")
            retired = after_more_payments(retire=True, copied=True)
        finally:
            done.set()
        for one in work:
            one.result()
    former = Path(retired.former_root_key)
    for file in (former, *(replica.home / "keys" / former.name for replica in replicas)):
        file.unlink()

    assert all("data" in pay(replica, number) for number in paid for replica in replicas)
    assert not {"audit_unavailable", "store_unavailable", "unauthenticated"} & set(load.answers[answered:])
    assert retired.root_key == waiting.root_key and retired.reencrypted and not retired.unreadable
    with load.router.audit._database.read() as connection:
        used = connection.exec_driver_sql("SELECT DISTINCT key_id FROM audit_values").scalars().all()
    assert used == [audit.keys.current().encryption.id]
    print(f"{len(paid)} keyed payments through the rotation; {retired.reencrypted} values encrypted again")

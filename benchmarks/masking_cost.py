"""Time the masking of a 1 MB reply against parsing it. Exits with 1 if either kind of reply costs over three times.

It times finding, hashing and replacing the values. Storing them is one transaction more, which is timed apart.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from router import Caller, Router
from router.exact import exactjson
from router.model.personal import PERSONAL_CLASSES, parse_path
from router.model.runs import RunScope
from router.privacy.marks import Marks, Rule
from router.privacy.masking import Masker

LIMIT = 3
SIZE = 1_000_000
RUNS = 25
PATHS = {"**.CreditorAccount.Name": "Name", "**.CreditorAccount.Identification": "AccountNumber", "**.email": "Email"}
WORDS = ["card", "payment", "to", "invoice", "rent", "for", "March", "standing", "order", "ref", "groceries", "refund"]


def statement(payees):
    """Return transactions in the shape of Open Banking's, paid to so many payees. A tenth name theirs in free text."""
    rng, rows, size = random.Random(1), [], 0
    while size < SIZE:
        payee = len(rows) % payees
        name = f"Ann {''.join(random.Random(payee).choices('abcdefghijklmnop', k=8)).title()}"
        amount = {"Amount": f"{rng.randrange(100_000) / 100:.2f}", "Currency": "GBP"}
        row = {
            "AccountId": "22289",
            "TransactionId": f"{rng.getrandbits(64):016x}",
            "Amount": amount,
            "CreditDebitIndicator": "Debit",
            "Status": "Booked",
            "BookingDateTime": f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T10:{rng.randrange(60):02}:07Z",
            "TransactionInformation": " ".join(rng.choices(WORDS, k=4) + ([name] if rng.random() < 0.1 else [])),
            "BankTransactionCode": {"Code": "IssuedCreditTransfer", "SubCode": "DomesticCreditTransfer"},
            "CreditorAccount": {
                "SchemeName": "UK.OBIE.SortCodeAccountNumber",
                "Identification": f"{80200110203345 + payee * 7919}",
                "Name": name,
            },
        }
        rows.append(row)
        size += len(exactjson.dumps(row))
    return exactjson.dumps({"Data": {"Transaction": rows}})


def timed(work: Callable, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return result, (time.perf_counter() - started) * 1000


def main():
    marks = Marks(Rule(parse_path(path), name) for path, name in PATHS.items())
    missed = False
    with tempfile.TemporaryDirectory() as folder, Router.open(Path(folder)) as router:
        tokens = router._services.gateway.privacy.store.of(Caller(agent="benchmark"), RunScope("run"))
        for label, payees in (("200 payees", 200), ("every payee different", SIZE)):
            body, times = statement(payees), []
            for _ in range(RUNS):
                data, parsing = timed(exactjson.loads, body)
                masker = Masker(dict.fromkeys(PERSONAL_CLASSES, "token"), tokens.make, recognises_shapes=True)
                masking = timed(masker.mask, [(data, marks)])[1]
                times.append((parsing, masking, timed(tokens.keep, masker.issued, "call")[1]))
                del data
            parsing, masking, storing = map(min, zip(*times, strict=True))
            missed |= masking > LIMIT * parsing
            print(
                f"{label}: parsing {parsing:.1f} ms, masking {masking:.1f} ms ({masking / parsing:.1f} times), "
                f"storing {len(masker.issued):,} tokens {storing:.1f} ms"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

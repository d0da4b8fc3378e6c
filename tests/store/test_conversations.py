"""The table of conversations, on each database."""

from concurrent.futures import ThreadPoolExecutor

from router import Caller, RouterError
from router.facade.conversation import turn_keeper
from router.model.conversations import TurnReport

ADA = Caller(agent="advisor", user="ada")


def test_of_turns_that_begin_at_once_on_two_replicas_one_is_taken(bank):
    toolboxes = [bank.open().toolbox(ADA) for _ in range(2)]
    chat = toolboxes[0].conversation()

    def begin(number):
        try:
            return turn_keeper(toolboxes[number % 2], chat.id).begin().lease
        except RouterError as error:
            return error.code

    def end(number):
        report = TurnReport(lease="lapsed", question=str(number), status="answered")
        turn_keeper(toolboxes[number % 2], chat.id).end(report.lease, report)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(begin, range(8))).count("conflict") == 7
        list(pool.map(end, range(8)))

    assert sorted(turn.question for turn in chat.history()) == list("01234567")


def test_rows_go_by_expiry_and_erasure_unless_they_are_held(bank, sql):
    def users():
        return sorted(sql.exec_driver_sql("SELECT user_id FROM conversations").scalars())

    for user in ("ada", "bob"):
        bank.toolbox(user=user).conversation()
    hold = bank.router.audit.holds.add(user="ada", reason="case 9")
    bank.clock.advance(days=2)
    bank.toolbox(user="cyd").conversation()
    assert users() == ["ada", "cyd"]

    bank.router.audit.holds.release(hold.id, reason="closed")
    bank.router.audit.expire()
    assert users() == ["cyd"]
    bank.router.audit.erase(user="cyd", reason="asked")
    assert users() == []

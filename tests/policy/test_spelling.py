"""A difference of spelling neither gets round a rule nor goes unsaid."""

import pytest

from router import Caller
from router.policy import policy_warnings
from tests.support.bank import EVERYONE, PAY, QUOTE, refused


def load(bank, *texts):
    return bank.router.policy.load(bank.write("rules.cedar", "\n".join(texts))).warnings


def rule(effect, condition):
    """With every label tested for, so that the condition can read any."""
    tests = " && ".join(f"resource has {name}" for name in ("classification", "owner", "license", "domain"))
    return f'@id("rule") {effect} (principal, action, resource) when {{ {tests} && ({condition}) }};'


def decide(bank, **caller):
    return bank.router.policy.check(Caller(agent="desk", **caller), "quotes/quote")


@pytest.fixture
def quotes(bank):
    bank.add("quotes", QUOTE, data_classification="Restricted", owner=" Market  Data", license="PAID", domain="news")


@pytest.mark.parametrize(
    "condition",
    [
        'resource.classification == "restricted"',
        'resource.classification == "Restricted"',
        '"RESTRICTED " == resource["classification"]',
        '["secret", "restricted"].contains(resource.classification)',
        '["restricted"].containsAny([resource.classification])',
        'resource.classification like "restr*"',
        '!(resource.classification != "restricted")',
        'if resource.license == "paid" then true else false',
        'resource.owner == "market data"',
        'resource.domain == "News"',
        'resource in Domain::"News"',
        " || ".join([*(f'resource.owner == "team {number}"' for number in range(90)), 'resource.license == "paid"']),
    ],
    ids=lambda condition: condition[:50],
)
def test_a_forbid_holds_in_any_spelling(bank, quotes, condition):
    load(bank, EVERYONE, rule("forbid", condition))
    bank.restart()

    assert (decide(bank).verdict, decide(bank).rules) == ("hidden", ("rule",))
    with refused("unknown_operation"):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ('resource.classification == "Restricted"', "allowed"),
        ('resource.classification != "public"', "allowed"),
        ('resource.classification != "restricted"', "hidden"),
        ('resource.classification == "restricted"', "hidden"),
        ('resource in Domain::"news"', "allowed"),
        (
            'resource.license == "PAID" && principal.hasTag("a") && principal.getTag("a").contains(resource.license)',
            "allowed",
        ),
    ],
)
def test_a_permit_grants_no_more_than_it_says(bank, quotes, condition, verdict):
    load(bank, rule("permit", condition))

    assert decide(bank, attributes={"a": "PAID"}).verdict == verdict


def test_a_forbid_of_a_domain_in_its_scope_holds_and_spares_other_labels(bank, quotes):
    load(bank, EVERYONE, rule("forbid", 'resource.classification == "secret"'))
    assert decide(bank).verdict == "allowed"

    load(bank, EVERYONE, 'forbid (principal, action == Action::"call", resource in Domain::"News");')
    assert decide(bank).verdict == "denied"


@pytest.mark.parametrize(
    ("condition", "warned"),
    [
        ('resource.license == "PAID"' + " || false" * 190, False),
        ("if false then false else " * 50 + 'resource.license == "PAID"', False),
        ("if false then false else " * 100 + 'resource.license == "PAID"', True),
        ('resource.license == "PAID" && 0 < 1' + " + 1" * 190, True),
    ],
    ids=["long", "deep", "too deep", "too long a sum"],
)
def test_the_largest_rules_still_hold_and_say_if_only_as_written(bank, quotes, condition, warned):
    warnings = load(bank, EVERYONE, rule("forbid", condition))

    assert (decide(bank).rules, any("exactly" in warning for warning in warnings)) == (("rule",), warned)


class TestWarnings:
    @pytest.fixture(autouse=True)
    def payments(self, bank, quotes):
        bank.add("payments", PAY, facts={"amount": {"money": "body.amount", "currency": "body.currency"}})

    @pytest.mark.parametrize(
        ("condition", "words"),
        [
            ('resource.classification == "restricted"', "'Restricted'"),
            ('resource.classification == "restriced"', "Did you mean 'Restricted'"),
            ('resource.owner like "treasury*"', "owner 'treasury*'"),
            ('resource in Domain::"Nwes"', "domain 'Nwes'"),
            ('resource.api == "Payments"', "API 'payments'"),
            ('resource in Api::"Payments"', "Did you mean 'payments'"),
            ('resource == Operation::"payments/Pay"', "'payments/pay'"),
            ('resource.id == "payments/refund"', "operation 'payments/refund'"),
            ('resource.path like "/payment/*"', "path '/payment/*'"),
            ('resource.provides.contains("PriceTick")', "capability 'PriceTick'"),
            ('resource.effect == "Write"', "read, write"),
            ('["post", "PUT"].contains(resource.method)', "never 'post'"),
            ('context.environment == "Prod"', "lower case"),
            ('context.environment == "development"', "this environment is 'dev'"),
            ('resource has cost && resource.cost.currency == "usd"', "'USD'"),
            ('context has facts && context.facts has amount && context.facts.amount.currency == "GBP "', "'GBP'"),
            ("context has facts && context.facts has Amount", "Did you mean 'amount'"),
            ('principal in Role::"advisor "', "space"),
        ],
    )
    def test_what_cannot_match_is_said_once(self, bank, condition, words):
        (warning,) = load(bank, rule("forbid", condition))

        assert warning.startswith("rules.cedar:1: ")
        assert words in warning

    def test_what_matches_is_not_warned_of(self, bank):
        conditions = [
            '["restricted", "Restricted"].contains(resource.classification)',
            'resource == Operation::"payments/pay" && resource.path like "/pay*" && resource.method == "POST"',
            'context.environment == "prod" && resource.effect == "write" && resource.api == "quotes"',
        ]

        assert load(bank, rule("forbid", " || ".join(conditions))) == ()


def test_onboarding_warns_of_a_spelling_that_the_rules_in_force_do_not_share(bank):
    load(bank, rule("forbid", 'resource.classification == "restricted" || resource in Api::"quotes"'))

    report = bank.router.onboard(bank.source("Quotes", QUOTE, data_classification="Restricted"))

    by_api, by_label = report.apis[0].warnings
    assert ("do not match" in by_api, "'Restricted'" in by_label) == (True, True)


@pytest.mark.parametrize(("names", "count"), [(["Dev"], 1), (["dev "], 1), (["develop"], 1), (["prod"], 0)])
def test_onboarding_warns_of_a_misspelt_environment(bank, names, count):
    report = bank.router.onboard(bank.source("quotes", QUOTE, allowed_environments=names))

    assert sum("allowed_environments" in warning for warning in report.apis[0].warnings) == count


def test_a_checkout_is_warned_of_before_anything_is_stored(bank):
    bank.source("quotes", QUOTE)
    bank.write("apis/rules.cedar", rule("forbid", '["quotes/quote", "quotes/qoute"].contains(resource.id)'))

    (warning,) = bank.router.apply(bank.folder / "apis", check=True).warnings

    assert "'quotes/qoute'" in warning


def test_the_rules_in_force_are_held_to_today_s_catalog(bank, quotes):
    assert load(bank, rule("forbid", 'resource.license == "PAID"')) == ()
    bank.add("quotes", QUOTE, license="commercial")

    (warning,) = policy_warnings(bank.router._services.catalog.current(), "dev")

    assert "license 'PAID'" in warning


def test_a_simulation_warns_as_loading_would(bank, quotes):
    draft = bank.write("draft.cedar", rule("forbid", 'resource.license == "payed"'))

    (warning,) = bank.router.compliance.simulate(draft).warnings

    assert "license 'payed'" in warning


def test_the_reach_report_finds_a_classification_in_any_case_and_spacing(bank):
    bank.add("quotes", QUOTE, data_classification="Highly  Restricted")
    load(bank, EVERYONE)

    assert [row.operation for row in bank.router.compliance.reach("highly restricted")] == ["quotes/quote"]

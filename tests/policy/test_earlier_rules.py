def test_the_rules_of_an_earlier_revision_can_be_read(bank, cli):
    for name in ("first", "second"):
        bank.router.policy.load(bank.write("rules.cedar", f'@id("{name}") permit (principal, action, resource);'))

    assert '@id("first")' in cli("policy", "show", "--at", 1)[1]
    assert '@id("second")' in cli("policy", "show")[1]

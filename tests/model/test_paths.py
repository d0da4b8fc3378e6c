"""JMESPath gives the library's answers, within limits."""

from decimal import Decimal

import jmespath
import pytest

from router.exact import paths

DOUBLED = "[@,@]|" * 40


@pytest.mark.parametrize(
    "expression",
    [
        DOUBLED + "@",
        DOUBLED + "length(to_string(@))",
        DOUBLED + "@ == @",
        DOUBLED + "contains(@, `1`)",
        "[@,@][]|" * 40 + "length(@)",
        "to_string(@)|" + "join('', [@,@])|" * 40 + "length(@)",
        "[@,@][]|" * 12 + "join(to_string(@), map(&'', @))",
        "ceil(to_number('1e300000'))",
        "floor(huge)",
        "sum([huge, huge])",
        "[[[[[[[[[[@]]]]]]]]]]|" * 14 + "@",
    ],
)
def test_a_costly_evaluation_is_stopped(expression):
    with pytest.raises(ValueError, match="too costly"):
        paths.search(expression, {"huge": Decimal("1e300000")})


@pytest.mark.parametrize(
    "expression", ["a|" * 500 + "a", "(" * 999 + "a" + ")" * 999, "to_array(&a)", '{"\\ud800": a}']
)
def test_an_expression_that_could_give_no_json_is_refused(expression):
    with pytest.raises(ValueError, match="JMESPath"):
        paths.check(expression)


@pytest.mark.slow
def test_large_data_is_allowed_more_steps():
    rows = [{"id": number, "tags": ["a", "b"]} for number in range(6000)]
    expression = "sort_by([?id > `5` && contains(tags, 'b')], &id)[].{id: id, tag: tags[0]}"

    assert paths.search(expression, rows) == jmespath.search(expression, rows)

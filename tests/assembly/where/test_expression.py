import pytest

from pipelines import ConfigError
from pipelines.assembly.where.expression import Expression


def test_names_may_have_dots_spaces_and_signs():
    expression = Expression("`a b` > meta.year and\n len(`x/y`.z) < c[0] and d == '`e`'")
    assert (sorted(expression.fields), expression.measured) == (
        ["a b", "c.0", "d", "meta.year"],
        ["x/y.z"],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('a')", "cannot hold"),
        ("a.lower() == 'b'", "cannot hold"),
        ("[x for x in a]", "cannot hold"),
        ("(lambda: 1)", "cannot hold"),
        ("len(a, b) > 1", "cannot hold"),
        ("a == [1]", "cannot hold"),
        ("a > 1" + "0" * 400, "cannot hold"),
        ("a in [b, c]", "Put text in quotes"),
        ("(a > 1) & (b > 1)", 'Write "and"'),
        ("a = 1", "Compare with =="),
        ("class == 1", "in backticks"),
        ("", "is no expression"),
        ("'a > 1'", "without quotes"),
        ("a" + " + a" * 200, "nested too deeply"),
    ],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        Expression(text)

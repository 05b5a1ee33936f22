import json

import pytest
from snowflake.connector import ProgrammingError


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("AS_ARRAY(PARSE_JSON('[1]'))", [1]),
        ("AS_ARRAY(PARSE_JSON('1'))", None),
        ("AS_OBJECT(PARSE_JSON('{}'))", {}),
        ("AS_OBJECT(PARSE_JSON('[]'))", None),
        ("ARRAY_GENERATE_RANGE(2, 5)", [2, 3, 4]),
        ("ARRAY_GENERATE_RANGE(5, 0, -3)", [5, 2]),
        ("TRANSFORM([1, 2], a INT -> a + n)", [11, 12]),
        ("TRANSFORM([{'k': 'x'}], a -> a:k)", ["x"]),
        ("TRANSFORM([], a -> a)", []),
        ("TRANSFORM(NULL::ARRAY, a -> a)", None),
        ("FILTER(['a', 'b'], a VARCHAR -> UPPER(a) <> 'A')", ["b"]),
    ],
)
def test_functions_over_elements(sf, expression, value):
    ((text,),) = sf.sql(f"SELECT {expression} FROM (SELECT 10 AS n)")
    assert (text and json.loads(text)) == value


def test_a_window_may_be_ordered_by_a_cast_that_can_fail(sf):
    query = "SELECT column1 FROM VALUES ('2'), ('{}') QUALIFY ROW_NUMBER() OVER (ORDER BY column1::NUMBER DESC) = 1"
    assert sf.sql(query.format(10)) == [("10",)]
    with pytest.raises(ProgrammingError, match="Numeric value 'x' is not recognized"):
        sf.sql(query.format("x"))

import json
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.errors import SchemaError, StatementError
from tests.shape.conftest import parsed

VARIANTS = {"type": "sql", "query": "SELECT id, PARSE_JSON(doc) AS v FROM LAB.S.SRC"}
PERSON = "STRUCT<name: STRING, home: STRUCT<city: STRING, zip: INT>, tags: ARRAY<STRING>>"


def by_name(sf, rows):
    return [dict(zip(sf.types(), row, strict=True)) for row in rows]


def test_a_schema_is_flattened_without_reading_the_data(sf, shaped):
    with sf.watching() as sent:
        rows = shaped([{"name": "Ann", "home": {"zip": 7}, "tags": ["a"]}], parsed(PERSON, flatten=True))
    assert list(sf.types()) == ["ID", "DOC_NAME", "DOC_HOME_CITY", "DOC_HOME_ZIP", "DOC_TAGS"]
    assert (*rows[0][:4], json.loads(rows[0][4])) == (1, "Ann", None, 7, ["a"])
    assert not any("CF_SHAPE_" in sql for sql in sent)


def test_a_key_that_the_schema_lacks_fails_unless_it_is_excluded(sf, shaped):
    documents = [{"name": "Ann", "home": {"city": "Oslo", "floor": 2}}]
    with pytest.raises(StatementError, match=r"home has keys that .*floor"):
        shaped(documents, parsed(PERSON, flatten=True))
    flatten = {"enabled": True, "separator": "__", "exclude": ["doc.home.floor", "doc.home.zip", "doc.tags"]}
    assert by_name(sf, shaped(documents, parsed(PERSON, flatten=flatten))) == [
        {"ID": 1, "DOC__NAME": "Ann", "DOC__HOME__CITY": "Oslo"}
    ]


def test_keys_come_from_the_data_which_is_read_once(sf, shaped):
    documents = [
        {"a": {"n": 1, "x": 0.25}, "ok": True},
        {"a": {"n": 10**30}, "a.b c": "odd", "mixed": 1},
        {"mixed": "x"},
    ]
    for _ in range(2):
        with sf.watching() as sent:
            rows = shaped(documents, {"flatten": True}, source=VARIANTS, mode="overwrite", transform=DERIVED)
        assert sum("FROM LAB.S.SRC" in sql and not sql.startswith("SELECT") for sql in sent) == 1
    assert list(sf.types()) == ["ID", "V_A_N", "V_A_X", "V_a.b c", "V_MIXED", "V_OK", "NEXT"]
    assert rows == [
        (1, 1, Decimal("0.25"), None, None, True, 2),
        (2, 10**30, None, "odd", "1", None, 3),
        (3, None, None, None, '"x"', None, 4),
    ]


DERIVED = {"derive": {"next": "id + 1"}}


def test_a_key_that_is_only_sometimes_an_object_loses_nothing(sf, shaped):
    rows = shaped([{"a": {"b": 1}}, {"a": "flat"}, 5], {"flatten": True}, source=VARIANTS)
    assert list(sf.types()) == ["ID", "V", "V_A", "V_A_B"]
    assert rows == [(1, None, None, 1), (2, None, "flat", None), (3, "5", None, None)]


def test_columns_and_types_stay_when_a_later_batch_lacks_their_keys(shaped):
    fields = {"source": VARIANTS, "mode": "upsert", "merge_keys": "id", "schema_policy": "strict"}
    shaped([{"price": 1.5, "note": "old"}], {"flatten": True}, **fields)
    assert shaped([{"price": 2}], {"flatten": True}, **fields) == [(1, None, 2)]
    assert shaped([], {"flatten": True}, **fields) == [(1, None, 2)]


def test_include_exclude_and_max_depth(sf, shaped):
    source = {"type": "sql", "query": "SELECT PARSE_JSON(doc) AS v, PARSE_JSON(doc) AS whole FROM LAB.S.SRC"}
    document = {"a": {"b": {"c": 1}}, "by_id": {"1": 1, "2": 2}}
    flatten = {"enabled": True, "include": "v", "exclude": "v.by_id", "max_depth": 2}
    (row,) = by_name(sf, shaped([document], {"flatten": flatten}, source=source))
    assert {name: json.loads(value) for name, value in row.items()} == {"V_A_B": {"c": 1}, "WHOLE": document}


@pytest.mark.parametrize("document", [{"a_b": 1, "a": {"b": 2}}, {"k": 1, "K": 2}])
def test_two_keys_never_share_a_column(shaped, document):
    with pytest.raises(SchemaError, match="flatten would give both"):
        shaped([document], {"flatten": True}, source=VARIANTS)

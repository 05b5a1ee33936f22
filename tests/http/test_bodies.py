import gzip
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_contractforge_snowflake.errors import QualityError, SourceError
from airflow_provider_contractforge_snowflake.sources.http import spool
from airflow_provider_contractforge_snowflake.sources.http.documents import JsonBody, object_text
from airflow_provider_contractforge_snowflake.sql.shape_types import Seen
from tests.http.server import Answer, ids


def records(text, path=()):
    return [object_text(record) for record in JsonBody(io.StringIO(text), "The body").records(path)]


NUMBERS = st.integers(-(10**37), 10**37) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=3), VALUES, st.booleans())
def test_records_come_out_as_they_went_in(items, other, ascii_only):
    text = json.dumps({"a.b": other, "a": {"x": other, "b": items}, "b": other}, ensure_ascii=ascii_only)
    read = [json.loads(record, parse_float=Decimal) for record in records(text, ("a", "b"))]
    assert read == json.loads(text, parse_float=Decimal)["a"]["b"]


def test_a_surrogate_pair_may_lie_across_two_reads():
    for padding in range(12):
        items = [{"a": "x" * padding + "😀" * 6000}]
        assert [json.loads(record) for record in records(json.dumps(items))] == items


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1}, {"a"', "not valid JSON after 1 records"),
        ("<html>", "not valid JSON"),
        ("[NaN]", "not valid JSON"),
        ('["\\ud83d"]', "surrogate"),
        ('[{"a": 1, "a": 2}]', "a key twice"),
        ("[" + "1" * 39 + "]", "38 digits"),
        ("[" + "1" * 5000 + "]", "far too long"),
        (" " * 63_000 + "1" * 5000, "far too long"),
        ("[1e" + "9" * 30 + "]", "far too long"),
        ("[1e999999999]", "38 digits"),
        ("[" * 5000, "nests more than"),
    ],
    ids=range(11),
)
def test_json_that_cannot_arrive_unchanged_is_refused(text, message):
    with pytest.raises(SourceError, match=message):
        records(text)


@pytest.mark.parametrize(
    ("numbers", "written", "type_"),
    [
        ("1, -12345678901234567890123", ["1", "-12345678901234567890123"], "NUMBER(38,0)"),
        ("20.0, 1E2, 1.5e-7, 1e300", ["20", "100", "0.00000015", "1e+300"], "FLOAT"),
        ("0.123456789012345678901, 7", ["0.123456789012345678901", "7"], "NUMBER(38,21)"),
        ("0.5, 9007199254740993", ["0.5", "9007199254740993"], "NUMBER(38,18)"),
        ('1, "1"', ["1", '"1"'], "VARIANT"),
    ],
)
def test_a_column_gets_a_type_that_keeps_every_digit(numbers, written, type_):
    values = [record["value"] for record in JsonBody(io.StringIO(f"[{numbers}]"), "The body").records(())]
    seen = Seen()
    for _, one in values:
        seen.add(one)
    assert [text for text, _ in values] == written
    assert str(seen.column_type(fractions_as_float=True)) == type_


def test_columns_are_typed_from_all_values(sf, site):
    site.serve(
        '[{"id": 12345678901234567890123, "x": 0.1, "exact": 0.123456789012345678901, "zip": "007", "it\'s": true},'
        ' {"ID": 2, "x": 1e2, "exact": 9007199254740993, "nested": {"n": 1.5e3}, "zip": ""}]'
    )
    sf.run(site.contract())
    assert list(sf.types()) == ["ID", "X", "EXACT", "ZIP", "it's", "NESTED"]
    assert sf.rows(columns='id, x, exact, zip, "it\'s", nested:n::INT') == [
        (2, 100.0, 9007199254740993, "", None, 1500),
        (12345678901234567890123, 0.1, Decimal("0.123456789012345678901"), "007", True, None),
    ]


def test_a_key_that_a_later_batch_lacks_is_null_unless_it_is_required(sf, site):
    site.serve([{"id": 1, "price": 1.5, "note": "old"}], [{"id": 1, "price": 2}])
    fields = {"mode": "upsert", "merge_keys": "id"}
    for _ in range(2):
        sf.run(site.contract(contract_fields=fields))
    assert sf.rows() == [(1, 2.0, None)]
    with pytest.raises(QualityError, match=r"(?i)note"):
        sf.run(site.contract(contract_fields=fields | {"quality_rules": {"required_columns": "note"}}))


def test_no_records_is_an_empty_batch(sf, site):
    site.serve({}, {"data": ids(1)}, Answer(status=204), {"data": None})
    response = {"records_path": "data", "records_optional": True}
    contract = site.contract(response=response, contract_fields={"mode": "overwrite"})
    assert [sf.run(contract)["metrics"]["rows_written"] for _ in range(2)] == [0, 1]
    with pytest.raises(QualityError, match="min_rows"):
        sf.run(contract | {"quality_rules": {"min_rows": 1}})
    with pytest.raises(QualityError, match="allow_empty_overwrite"):
        sf.run(contract)
    assert len(sf.rows()) == 1


PEOPLE = [(1, "Zoë"), (2, "a,\nb")]
CSV = 'id,name\n1,Zoë\n2,"a,\nb"\n'
LINES = '{"id": 1, "name": "Zoë"}\r\n\r\n{"id": 2, "name": "a,\\nb"}'
TYPED = {"transform": {"cast": {"id": "INT"}}}


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ({"type": "http_csv", "options": {"header": "true"}}, "\ufeff" + CSV),
        ({"type": "http_csv"}, Answer(CSV.encode("cp1252"), headers={"Content-Type": "text/csv; charset=cp1252"})),
        ({"type": "http_csv", "options": {"encoding": "utf-16"}}, CSV.encode("utf-16")),
        ({"type": "http_csv", "options": {"delimiter": ";"}}, 'id;name\r\n1;Zoë\r\n2;"a,\nb"'),
        (
            {"type": "http_file", "format": "jsonl"},
            Answer(gzip.compress(LINES.encode()), 200, {"Content-Encoding": "gzip"}),
        ),
        ({"type": "http_json"}, "\ufeff" + json.dumps([{"id": n, "name": name} for n, name in PEOPLE], indent=2)),
    ],
    ids=range(6),
)
def test_a_file_gives_the_same_rows_however_it_is_saved_and_split(sf, site, monkeypatch, source, answer):
    monkeypatch.setattr(spool, "PART_BYTES", 1)
    site.serve(answer)
    with sf.watching() as sent:
        sf.run(site.contract(**source, contract_fields=TYPED))
    assert sf.rows() == PEOPLE
    assert sum(sql.startswith("PUT") for sql in sent) == 2


def test_text_gives_a_row_for_each_line_and_a_scalar_the_column_value(sf, site):
    site.serve('a,"b"\r\n\r\n\\N\n', {"a": {"b": "c"}})
    sf.run(site.contract("http_text"))
    sf.run(site.contract("http_json", response={"records_path": "a.b"}))
    assert sf.rows(columns="value") == [("",), ("\\N",), ('a,"b"',), ("c",)]


@pytest.mark.parametrize(
    ("answer", "source", "message"),
    [
        (CSV.encode("cp1252"), {}, r"options\.encoding"),
        (Answer("<p>Sign in</p>", headers={"Content-Type": "text/html"}), {}, "web page"),
        ("", {}, "empty body"),
        (CSV[:-3], {}, "ends inside quotes"),
        (CSV, {"limits": {"max_records": 1}}, "max_records"),
        (
            Answer(gzip.compress(bytes(10**6)), 200, {"Content-Encoding": "gzip"}),
            {"limits": {"max_bytes": 10**5}},
            "max_b",
        ),
    ],
    ids=range(6),
)
def test_a_file_that_is_not_the_declared_one_is_refused(sf, site, answer, source, message):
    site.serve(answer)
    with pytest.raises(SourceError, match=message):
        sf.run(site.contract("http_csv", **source))

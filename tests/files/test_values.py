"""Values arrive unchanged, or the run says which would not."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.errors import SourceError


def test_a_new_target_is_text_unless_types_are_inferred(sf, stage):
    stage.put(
        "n,zip,f,b,d,ts,tz,day,big\n"
        "1,007,1,true,2024-01-02,2024-01-02,2024-01-02T10:00:00Z,01/02/2024,0.12345678901234567890\n"
        "-2,8,12.75,FALSE,,2024-01-02 03:04:05,2024-01-02 10:00:00+02:00,03/04/2024,1\n"
    )
    stage.load(target={"table": "PLAIN"})
    assert {type_.partition("(")[0] for type_ in sf.types("PLAIN").values()} == {"VARCHAR"}
    stage.load(options={"inferSchema": True})
    assert [type_.partition("(")[0] for type_ in sf.types().values()] == [
        *("NUMBER", "VARCHAR", "FLOAT", "BOOLEAN", "DATE", "TIMESTAMP_NTZ", "TIMESTAMP_TZ", "VARCHAR", "VARCHAR")
    ]
    assert sf.rows(columns="ZIP, F, TZ") == [
        ("007", 1.0, datetime(2024, 1, 2, 10, tzinfo=UTC)),
        ("8", 12.75, datetime(2024, 1, 2, 8, tzinfo=UTC)),
    ]


def test_text_takes_the_targets_types(sf, stage):
    sf.sql("CREATE TABLE T (ID INT, M NUMBER(6,2), E NUMBER(6,3), B BOOLEAN, D DATE, H TIME, J VARIANT, X BINARY)")
    stage.put('key,m,e,b,d,h,j,x\n 1.0,12.750,1.5e-2,yes,2024-01-02 00:00:00,10:11,"[1]",ff\n')
    stage.load(column_mapping={"key": "id"}, schema_policy="strict")
    assert sf.rows(columns="ID, M, E, B, D, H, J[0]::INT, X") == [
        (1, Decimal("12.75"), Decimal("0.015"), True, date(2024, 1, 2), time(10, 11), 1, b"\xff")
    ]


def test_values_that_would_change_are_refused(sf, stage):
    cases = [
        ("INT", "007"),
        ("INT", "12.75"),
        ("INT", "1e-1"),
        ("NUMBER(3,0)", "1000"),
        ("FLOAT", "9007199254740993"),
        ("DATE", "01/02/2024"),
        ("DATE", "2024-01-02 10:00:00"),
        ("TIMESTAMP_NTZ", "2024-01-02T10:00:00+02:00"),
        ("TIMESTAMP_NTZ(0)", "2024-01-02 10:00:00.5"),
        ("TIMESTAMP_LTZ", "2024-01-02 10:00:00"),
    ]
    sf.sql(f"CREATE TABLE T (ID INT, {', '.join(f'C{n} {type_}' for n, (type_, _) in enumerate(cases))})")
    header = ",".join(["id", *(f"c{n}" for n in range(len(cases)))])
    rows = [f"{n}," + "," * n + value + "," * (len(cases) - n - 1) for n, (_, value) in enumerate(cases)]
    stage.put("\n".join([header, *rows, "99" + "," * len(cases)]))
    with pytest.raises(SourceError, match=r"line 2 \(1 row\): the value '007' of C0 does not fit NUMBER\(38,0\)"):
        stage.load()
    assert stage.load(options={"max_rejected_rows": 10})["metrics"]["source"]["rows_rejected"] == 10
    assert sf.rows(columns="ID") == [(99,)]


def test_session_settings_change_nothing(sf, stage):
    sf.sql(
        "CREATE TABLE T (D DATE, TS TIMESTAMP_LTZ)",
        "ALTER SESSION SET AUTOCOMMIT = FALSE DATE_INPUT_FORMAT = 'YYYY-DD-MM' TIMESTAMP_INPUT_FORMAT = 'YYYY-DD-MM'",
    )
    stage.put("d,ts\n2024-01-02,2024-01-02T10:00:00Z\n")
    for _ in range(2):
        stage.load()
    assert sf.rows() == [(date(2024, 1, 2), datetime(2024, 1, 2, 10, tzinfo=UTC))] * 2


def test_declared_formats_and_zone(sf, stage):
    stage.put("d,ts,tz\n01/02/2024,2024-01-02T10:00:00Z,2024-01-02 10:00:00\n")
    source = {"read": {"schema": "d DATE, ts TIMESTAMP, tz TIMESTAMP_TZ"}}
    stage.load(options={"dateFormat": "dd/MM/yyyy", "timezone": "Europe/Paris"}, source=source)
    assert sf.rows() == [(date(2024, 2, 1), datetime(2024, 1, 2, 11), datetime(2024, 1, 2, 9, tzinfo=UTC))]


def test_a_cast_may_convert_but_not_guess(sf, stage):
    stage.put("n,d,price\n007,01/02/2024,$5\n")
    steps = {"cast": {"n": "int", "d": "date"}, "derive": {"price": "LTRIM(price, '$')::INT"}}
    with pytest.raises(SourceError, match=r"of D does not fit DATE.*date_format"):
        stage.load(transform=steps)
    for _ in range(2):
        stage.load(options={"date_format": "DD/MM/YYYY"}, transform=steps)
    assert sf.rows() == [(7, date(2024, 2, 1), 5)] * 2


@pytest.mark.parametrize("content", ["ssn\n123-45-6789\n", b"ssn\n123-45-6789\xff\n"])
def test_private_values_are_not_quoted(sf, stage, content):
    sf.sql("CREATE TABLE T (SSN INT)")
    stage.put(content)
    with pytest.raises(SourceError, match="line 2") as raised:
        stage.load(annotations={"columns": {"ssn": {"pii": {"enabled": True, "type": "national_id"}}}})
    assert "6789" not in str(raised.value) + str(sf.evidence("errors", "error_message", "stack_trace"))


def test_decimal_commas_and_strftime_formats(sf, stage):
    stage.put("p;f;c;t;at\n1,5;-2,25;3,5;1,5;01.02.2024T13:05\n2;1,0e2;4;x;02.02.2024T00:00\n")
    fields = {"source": {"read": {"schema": "p DECIMAL(5,2)"}}, "transform": {"cast": {"c": "FLOAT"}}}
    with pytest.raises(SourceError, match="decimal_comma: true"):
        stage.load(**fields)
    options = {"decimal_comma": True, "infer_schema": True, "timestamp_format": "%d.%m.%YT%H:%M"}
    stage.load(options=options, **fields)
    assert sf.rows() == [
        (Decimal("1.5"), -2.25, 3.5, "1,5", datetime(2024, 2, 1, 13, 5)),
        (Decimal(2), 100.0, 4.0, "x", datetime(2024, 2, 2)),
    ]
    stage.put("p;f;c;t;at\n1;1.234;1;x;\n")
    with pytest.raises(SourceError, match=r"'1\.234' of F .*the target's column.*read\.schema"):
        stage.load(options=options, **fields)

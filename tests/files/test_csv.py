"""CSV files as people save them: the clean file's rows, or an error that names the cause."""

import gzip
from collections import Counter
from datetime import date, datetime

import pytest

from airflow_provider_contractforge_snowflake.errors import SourceError

CLEAN = "id,name\n1,Zoë\n2,\n"
ROWS = [("1", "Zoë"), ("2", None)]


def test_spellings_of_one_file_load_alike(sf, stage):
    variants = [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        " NAME ,Id\nZoë,1\n,2",
        '"id","name"\n"1","Zoë"\n"2",""\n',
        "\n,\nid,name\n\n1,Zoë\n,\n \n2,\n\n",
        "id,name,\n1,Zoë,\n2,,\n",
        gzip.compress(CLEAN.encode()),
        "id,name,\n1,Zoë\n2,\n",
        "Sales report\nid;name\n1;Zoë\n2;\n",
        "Sales, May 2024;\n;\nid;name\n1;Zoë\n2;\n",
        'sep=|\n"id"|"name"\n"1"|"Zoë"\n"2"|""\n',
        "Sales\nMay 2024\n" + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        'id, name\n1, "Zoë"\n2,\n',
        "'id','name'\n1,'Zoë'\n2,\n",
    ]
    for number, content in enumerate(variants):
        stage.put(content, f"{number}.csv")
    result = stage.load()
    assert sf.rows() == sorted(ROWS * len(variants), key=lambda row: row[0])
    assert list(sf.types()) == ["ID", "NAME"]
    counts = [result["metrics"]["source"][name] for name in ("files", "blank_rows", "title_rows")]
    assert counts == [len(variants), 2, 5]


def test_a_separator_is_looked_for_only_when_it_changes(sf, stage):
    copies = []
    for separator in ";;,,":
        stage.put(CLEAN.replace(",", separator))
        with sf.watching() as sent:
            stage.load(mode="overwrite")
        copies.append(sum(statement.startswith("COPY") for statement in sent))
        assert sf.rows() == ROWS
    assert copies == [3, 1, 3, 1]


def test_known_columns_settle_what_a_file_leaves_open(sf, stage):
    sf.sql("CREATE TABLE T (NAME TEXT, CITY TEXT)", "CREATE TABLE ONE (TAGS TEXT)")
    stage.put("Staff\nname;city\nLee, Ann;Paris\n")
    stage.load()
    stage.put("tags\na;b\nc;d\n")
    stage.load(target={"table": "ONE"})
    assert (sf.rows(), sf.rows("ONE")) == ([("Lee, Ann", "Paris")], [("a;b",), ("c;d",)])


def test_a_reworded_header_fills_the_same_column(sf, stage):
    stage.put("id,ordered_on,Share %\n1,a,x\n")
    stage.put("ID,orderedOn,share%\n2,b,y\n", "b.csv")
    stage.load()
    stage.put("Id,Ordered On,Share $\n3,c,z\n", "c.csv")
    stage.load(options={"files": ["c.csv"]})
    assert list(sf.types()) == ["ID", "ORDERED_ON", "Share %", "Share $"]
    assert sf.rows() == [("1", "a", "x", None), ("2", "b", "y", None), ("3", "c", None, "z")]


def test_dates_that_start_with_their_year(sf, stage):
    days = ("2024-03-04", "2024/03/04", "2024.3.4", "2024-3-4")
    stage.put("d,t,c\n" + "".join(f"{day},{day} 05:06,{day}\n" for day in days) + "20240304,,\n")
    stage.load(source={"read": {"schema": "d DATE, t TIMESTAMP"}}, transform={"cast": {"c": "date"}})
    day = date(2024, 3, 4)
    assert Counter(sf.rows()) == {(day, datetime(2024, 3, 4, 5, 6), day): 4, (day, None, None): 1}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Sales\nMay 2024\nid;name\n1;Zoë\n2;NA\n", {"sep": ";", "skip_rows": 2, "nullValue": "NA"}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"delimiter": "\t", "encoding": "UTF-16"}),
        ("1,Zoë\n2,\n".encode("cp1252"), {"header": "false", "columns": ["id", "name"], "charset": "windows-1252"}),
        ("id, name\r1, Zoë\r2, \r", {"lineSep": "\r", "trim_space": True}),
        ("name,other,id\nZoë,x,1\n,x,2\n", {"columns": ["id", "name"]}),
        ("a,b\n1,Zoë\n2,\n", {"columns": ["id", "name"], "skip_leading_rows": 1}),
        ("n,i\nZoë,1\n,2\n", {"columns": {"id": "f.$2", "name": "f.$1"}}),
        (
            "x\nid|name\n1|Zoë\n2|-\n",
            {"copy_options": "FILE_FORMAT=(SKIP_HEADER=2, FIELD_DELIMITER='|' NULL_IF=('-'))"},
        ),
    ],
)
def test_declared_spellings(sf, stage, content, options):
    stage.put(content)
    stage.load(options=options)
    assert (list(sf.types()), sf.rows()) == (["ID", "NAME"], ROWS)


def test_quotes_and_backslashes_keep_their_text(sf, stage):
    stage.put('id,Order Note\n1,"a,b\nc ""d"""\n2,C:\\dir\\\n3,\\N\n')
    stage.load()
    assert sf.rows(columns='"Order Note"') == [("C:\\dir\\",), ("\\N",), ('a,b\nc "d"',)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;price, net\n1;1,5\n", r"line 1: what separates .*delimiter: ',' or .*delimiter: ';'"),
        ("tags\na;b\nc;d\n", r"line 1: what separates .*delimiter: ';'.*skip_rows"),
        ("Staff\nname,city\nAnn,Paris\n", r"line 1: .*may be a title or the header.*skip_rows"),
        ("Sales, May\nid,name\n1,a\n", r"line 1: .*trim_space.*skip_rows"),
        ("id,name,\n1,a,b\n", r"line 2 .*empty name"),
        ("id,name\n1,a\n2\n", r"st/in/a.csv, line 3 \(1 row\): the row has fewer fields"),
        ("id,name\n1,a,\n", r"line 2 .*more fields"),
        ('id,name\n1,"cut o', r"line 2 .*never closed"),
        ("id,name\n1,a\nid,name\n2,b\n", r"line 3 .*repeats the header"),
        ("id,weight\n1,2\n2,3\nTotal,5\n", "line 4 .*units or totals"),
        ("name,weight\n,kg\na,2\nb,3\n", "line 2 .*units or totals"),
        ("id,ID\n1,2\n", "has ID twice"),
        ("1,a\n2,b\n", "options.header"),
        (CLEAN.encode("cp1252"), r"line 2 .*options.encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "not valid csv"),
        ("\n\n", "holds no records"),
    ],
)
def test_what_cannot_be_read_is_named(stage, content, message):
    stage.put(content)
    with pytest.raises(SourceError, match=message):
        stage.load()


def test_a_file_that_lacks_a_column(sf, stage):
    stage.put("id,name\n1,a\n")
    stage.put("id\n2\n", "b.csv")
    with pytest.raises(SourceError, match=r"b.csv: it lacks NAME.*allow_missing_columns"):
        stage.load()
    stage.load(options={"mergeSchema": True})
    assert sf.rows() == [("1", "a"), ("2", None)]


def test_the_file_that_stands_out_is_the_one_rejected(sf, stage):
    for name, content in {"a": "id\n1\n", "b": "id\n2\n", "c": "id,more\n3,x\n"}.items():
        stage.put(content, name)
    (rejection,) = stage.load(options={"max_rejected_files": 1})["metrics"]["source"]["rejections"]
    assert rejection.startswith("st/in/c: it has MORE")
    assert sf.rows() == [("1",), ("2",)]


def test_a_missing_header_adds_no_columns(sf, stage):
    sf.sql("CREATE TABLE T (NAME TEXT, CITY TEXT)")
    stage.put("alice,paris\n")
    with pytest.raises(SourceError, match="may be data or a header"):
        stage.load()
    stage.load(options={"header": False})
    assert sf.rows() == [("alice", "paris")]


def test_rejections_need_a_tolerance_and_are_reported(sf, stage):
    stage.put("id,name\n1,a\n")
    stage.put("id,name\n2,b\n3,c,extra\n", "b.csv")
    with pytest.raises(SourceError, match=r"b.csv, line 3 \(1 row\)(?s:.*)max_rejected_rows"):
        stage.load(options={"copy_options": "ON_ERROR=CONTINUE"})
    result = stage.load(options={"max_rejected_rows": 1})
    assert sf.rows(columns="ID") == [("1",), ("2",)]
    assert (result["metrics"]["source"]["rows_rejected"], result["metrics"]["source"]["files_rejected"]) == (1, 0)
    assert "FILES_REJECTED" in str(result)
    sf.sql("TRUNCATE TABLE T")
    assert stage.load(options={"max_rejected_files": 1}, mode="overwrite")["metrics"]["source"]["files_rejected"] == 1
    assert sf.rows(columns="ID") == [("1",)]
    with pytest.raises(SourceError, match="No row is left"):
        stage.load(options={"max_rejected_files": 1, "glob": "b*"}, mode="overwrite")


def test_named_formats_and_the_stages_own(sf, stage):
    sf.sql(
        "CREATE FILE FORMAT F FIELD_DELIMITER = '\\t' SKIP_HEADER = 1 NULL_IF = ('NA', '-')",
        "CREATE OR REPLACE STAGE ST FILE_FORMAT = F COPY_OPTIONS = (PURGE = TRUE)",
    )
    stage.put("id\tname\n1\tNA\n")
    stage.load(None)
    stage.load(options={"file_format": "LAB.S.F", "columns": ["name", "id"], "metadata_columns": {"f": "filename"}})
    assert sf.rows() == [("1", None, None), (None, "1", "in/a.csv")]


def test_lines_of_text(sf, stage):
    stage.put('a,"b\r\n\r\nc\\\n')
    stage.load("text")
    assert sf.rows(columns="VALUE") == [('a,"b',), ("c\\",)]


def test_statements_do_not_grow_with_columns(sf, stage):
    counts = []
    for width in (2, 150):
        stage.put(",".join(f"c{n}" for n in range(width)) + "\n" + ",".join(["x"] * width))
        fields = {"target": {"table": f"T{width}"}}
        stage.load(**fields)
        with sf.watching() as sent:
            stage.load(**fields)
        counts.append(len(sent))
        assert sum(statement.startswith("COPY") for statement in sent) == 1
    assert counts[0] == counts[1]
    assert sf.rows("T150", "C149") == [("x",), ("x",)]


def test_a_field_is_compared_though_its_expression_holds_a_clock(sf, stage):
    columns = {"id": "$1", "name": "COALESCE($2, CURRENT_USER())"}
    for name in ("Ann", "Zoë"):
        stage.put(f"id,name\n1,{name}\n")
        stage.load(
            options={"columns": columns}, mode="hash_diff_upsert", merge_keys="id", hash_strategy="all_columns_except"
        )
    assert sf.rows(columns="NAME") == [("Zoë",)]


def test_a_named_format_with_a_control_character(sf, stage):
    sf.sql("CREATE FILE FORMAT F FIELD_DELIMITER = '0x01' SKIP_HEADER = 1")
    stage.put("id\x01v\n1\x01a,b\n")
    stage.load(options={"file_format": "F"})
    assert sf.rows() == [("1", "a,b")]


def test_the_unnamed_index_of_a_data_frame_is_a_column(sf, stage):
    stage.put(",id,name\n0,7,a\n1,8,b\n")
    stage.load()
    stage.put('"","id","name"\n"x","9","c"\n')
    stage.load()
    assert sf.rows(columns="_C0, ID, NAME") == [("0", "7", "a"), ("1", "8", "b"), ("x", "9", "c")]

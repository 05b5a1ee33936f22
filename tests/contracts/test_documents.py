import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.contracts import load_contract, read_document
from airflow_provider_contractforge_snowflake.errors import ContractError

CLEAN = "name: Zoë\nquery: |\n  SELECT 1\n  FROM T\nkeys: [a, b]\n"


def test_scalars_keep_what_was_written(write):
    text = (
        "v: [NO, on, y, 010, 2026-01-31, 12:30, 3.10, +44, 1e3, 0.1234567890123456789012, 7, -1.5, true, ~, '7']\n1: a"
    )
    assert read_document(write("a.yaml", text)) == {
        "v": [
            *("NO", "on", "y", "010", "2026-01-31", "12:30", "3.10", "+44", "1e3", "0.1234567890123456789012"),
            *(7, -1.5, True, None, "7"),
        ],
        "1": "a",
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"---\n# note\n\n{CLEAN}---\n".encode(),
        CLEAN.replace("name: ", "name:\t").encode(),
    ],
)
def test_yaml_as_people_save_it(write, content):
    assert read_document(write("a.yaml", content)) == {"name": "Zoë", "query": "SELECT 1\nFROM T\n", "keys": ["a", "b"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_people_save_it(write, encoding):
    text = '{\r\n\t"a": "\\ud83d\\ude00"\r\n}'
    assert read_document(write("a.JSON", text.encode(encoding))) == {"a": "😀"}


def test_aliases_and_merges(write):
    data = read_document(write("a.yaml", "a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}\nc: *base"))
    assert data == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}
    assert data["a"] is not data["c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "a: 1\nb: 2\na: 3", "a.yaml:3: the key 'a' is given twice"),
        ("a.yaml", "a:\n\tb: 1", "a.yaml:2: is indented with a tab"),
        ("a.yaml", "a:\n\u00a0 b: 1\n  c: 2", "a.yaml:2: holds a no-break space"),
        (
            "a.yaml",
            "a: 1\nquery: {{ table_ref:bronze.orders }}",
            "a.yaml:2: a value that starts with {{ must be quoted",
        ),
        ("a.yaml", "path: @stage/x", "a.yaml:1: a value that starts with @"),
        ("a.yaml", "a: 1\n---\nb: 2", "a.yaml:2: a second YAML document"),
        ("a.yaml", "a: 'open\nb: 2\n", "from line 1"),
        ("a.yaml", "a: 1\nb: Zoë\n".encode("cp1252"), "a.yaml:2: is not UTF-8"),
        ("a.yaml", "a: &x [*x]", "an alias has no anchor"),
        ("a.yaml", "a: !!python/name:os.getcwd", "YAML tags are not read"),
        ("a.yaml", "# nothing", "a.yaml: is empty"),
        ("a.yaml", "- a", "should hold a mapping"),
        ("a.json", '{"a": 1,\n"a": 2}', "the key 'a' is given twice"),
        ("a.json", '{"a": 1,\n"b" 2}', "a.json:2: is not valid JSON"),
        ("a.json", '{"a": NaN}', "a: should be text, a finite number"),
        ("a.json", '{"a": "ë"}'.encode("cp1252"), "is not UTF-8"),
    ],
)
def test_faults_name_their_cause(write, name, content, message):
    with pytest.raises(ContractError) as error:
        read_document(write(name, content))
    assert message in str(error.value)


@pytest.mark.parametrize(
    "value", ["*hunter2", "&hunter2", "!hunter2", "'hunter2", "hunter2: x", "@hunter2", "[hunter2"]
)
def test_a_mistyped_password_is_not_echoed(write, value):
    with pytest.raises(ContractError) as error:
        read_document(write("a.yaml", f"user: me\npassword: {value}\n"))
    assert "hunter2" not in str(error.value)


def test_unreadable_paths(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path, "a\0b", "x" * 5000):
        with pytest.raises(ContractError, match="cannot be read"):
            load_contract(path)


def test_python_values_become_plain_json():
    values = {"d": (date(2026, 1, 31), Decimal("1.50"))}
    contract = load_contract({"source": "s", "target": {"table": "t"}, "quality_rules": {"accepted_values": values}})
    assert contract.quality_rules.accepted_values == {"d": ["2026-01-31", "1.50"]}
    with pytest.raises(ContractError, match=r"contract: merge_keys: .* not set"):
        load_contract({"merge_keys": {"a"}})


UNDER_LIMITS = """
import resource, sys
from airflow_provider_contractforge_snowflake.contracts import load_contract
from airflow_provider_contractforge_snowflake.errors import ContractError

resource.setrlimit(resource.RLIMIT_AS, (512 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)
loop, doubled = {}, ["x"]
loop["source"] = loop
for _ in range(40):
    doubled = [doubled, doubled]
for given in [*sys.argv[1:], loop, {"tags": doubled}, {"tags": ["x" * 2**20] * 1000}]:
    try:
        load_contract(given)
    except ContractError as error:
        print(error)
"""


def test_input_past_the_limits_is_refused_under_a_memory_cap(write):
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    merges = "a: &a {" + ",".join(f"k{n}: 1" for n in range(5000)) + "}\nb: [" + "{<<: *a}," * 50_000 + "]"
    files = {
        write("big.yaml", b"a: " + b"x" * 9 * 2**20): "larger than 8 MB",
        write("deep.yaml", b"a: " + b"[" * 1_000_000): "nested more than 64",
        write("deep.json", b'{"a":' * 200_000): "nested more than 64",
        write("wide.yaml", b"a:\n" + b"- x\n" * 1_000_000): "more than 250,000 values",
        write("wide.json", b'{"a": [' + b"[]," * 2_000_000 + b"1]}"): "more than 250,000 values",
        write("laughs.yaml", laughs): "more than 250,000 values",
        write("merges.yaml", merges): "more than 250,000 values",
        write("long.yaml", f"a: &a {'x' * 2**20}\nb: [{'*a,' * 10_000}]"): "larger than 8 MB",
    }
    run = subprocess.run([sys.executable, "-c", UNDER_LIMITS, *files], capture_output=True, text=True, check=True)
    expected = [*files.values(), "nested more than 64", "more than 250,000 values", "larger than 8 MB"]
    for line, reason in zip(run.stdout.splitlines(), expected, strict=True):
        assert reason in line

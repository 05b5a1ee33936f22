"""A database source: which system it is, where it is, and what is read from it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from ..errors import ContractError
from .source import Source

# The system behind each source type, URL scheme and type of Airflow connection.
SYSTEMS = {name: name for name in ("postgres", "redshift", "mysql", "sqlserver", "oracle", "sqlite")}
SYSTEMS |= {"postgresql": "postgres", "mariadb": "mysql", "mssql": "sqlserver"}

_SCHEME = re.compile(r"(?i)(?P<jdbc>jdbc:)?(?P<name>[a-z0-9]+)(\+\w+)?:(?P<rest>.*)", re.DOTALL)
_ORACLE_THIN = re.compile(r"(?is)thin:(?:(?P<user>[^/@]+)/(?P<password>.*))?@(?P<place>[^@]+)")
_PROPERTY = re.compile(r";\s*([^=;]+?)\s*=\s*(\{(?:[^}]|\}\})*\}|[^;]*)")
_NAME_PART = re.compile(r'"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\]|[^."`\[]+')
_ADVICE = "Write it as postgresql://host:5432/shop or jdbc:postgresql://host:5432/shop."


@dataclass(frozen=True)
class Address:
    """What a URL says. `parameters` have lower-case names.

    :param database: For SQLite the file, and for Oracle the service or a whole connect string.
    """

    system: str
    host: str | None = None
    port: int | None = None
    database: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)


def url_of(source: Source) -> str | None:
    """The URL as it is written, or as `host`, `port` and `database` spell it."""
    if source.host and not (source.url or source.options.get("url")):
        port = f":{source.port}" if source.port else ""
        return f"{source.declared_type}://{source.host}{port}/{source.database or ''}"
    url = source.url or source.options.get("url")
    return str(url).strip() if url else None


def system_of(source: Source) -> str | None:
    """None where only a connection or a secret tells."""
    scheme = _SCHEME.fullmatch(url_of(source) or "")
    return SYSTEMS.get(source.declared_type) or SYSTEMS.get(scheme["name"].lower() if scheme else "")


def table_of(source: Source) -> str | None:
    table = str(source.table or source.options.get("dbtable") or "").strip()
    return table if table and not table.startswith("(") else None


def query_of(source: Source) -> str | None:
    """Spark's contracts write a query as `(SELECT ...) name` in place of a table."""
    table = str(source.table or source.options.get("dbtable") or "").strip()
    query = f"SELECT * FROM {table}" if table.startswith("(") else source.query or source.options.get("query")
    return str(query) if query else None


def name_parts(table: str) -> list[tuple[str, bool]]:
    """Each part of a table's name, and whether it was in quotes, backticks or brackets."""
    parts = _NAME_PART.findall(table)
    if ".".join(parts) != table or len(parts) > 3:
        raise ContractError(f"{table!r} is not a table's name: write name or schema.name.")
    return [(part[1:-1].replace('""', '"'), True) if part[0] in '"`[' else (part, False) for part in parts]


def bare_url(url: str) -> str:
    """The part of a URL that says which database it is, so that a new password or certificate changes nothing."""
    place, *settings = re.split(r"[?;&]", re.sub(r"(?<=://)[^/;]*@|(?<=thin:).*(?=@)", "", url))
    chosen = [text for text in settings if re.match(r"(?i)\s*(database|dbname|currentschema|service_name|sid)", text)]
    return ";".join([place.rstrip("/"), *chosen])


def parse_url(url: str) -> Address:
    """Read JDBC's spelling or SQLAlchemy's. No message quotes the URL, which may hold a password."""
    found = _SCHEME.fullmatch(url.strip())
    if not found or found["name"].lower() not in SYSTEMS:
        raise ContractError(f"The URL should start with one of {', '.join(SYSTEMS)}. {_ADVICE}")
    system, rest = SYSTEMS[found["name"].lower()], found["rest"]
    if system == "sqlite":
        path = rest if found["jdbc"] else rest.removeprefix("///")
        if not path or (not found["jdbc"] and path == rest):
            raise ContractError("Write a SQLite URL as sqlite:///shop.db, or with four slashes for an absolute path.")
        return Address(system, database=path)
    if thin := _ORACLE_THIN.fullmatch(rest):
        if old_form := re.fullmatch(r"([\w.-]+):(\d+):(\w+)", thin["place"]):
            host, port, sid = old_form.groups()
            return Address(system, host, int(port), None, thin["user"], thin["password"], {"sid": sid})
        return Address(system, None, None, thin["place"].removeprefix("//"), thin["user"], thin["password"])
    if system == "sqlserver" and found["jdbc"]:
        place, separator, listed = rest.partition(";")
        properties = {name: _without_braces(value) for name, value in _PROPERTY.findall(separator + listed)}
        return _address(system, place, properties)
    return _address(system, rest, {})


def _without_braces(value: str) -> str:
    return value[1:-1].replace("}}", "}") if value.startswith("{") else value.strip()


def _address(system: str, place: str, properties: Mapping[str, str]) -> Address:
    unreadable = ContractError(f"The URL cannot be read. {_ADVICE} A password is best given in source.auth.")
    try:
        parts = urlsplit(place)
        port = parts.port
    except ValueError:
        raise unreadable from None
    if not place.startswith("//") or parts.fragment or "@" in parts.path:
        raise unreadable
    given = {name.lower(): value for name, value in (*parse_qsl(parts.query), *properties.items())}

    def take(written: str | None, *names: str) -> str | None:
        values = [given.pop(name) for name in names if name in given]
        return unquote(written) if written else next(iter(values), None)

    database = take(parts.path.removeprefix("/"), "database", "databasename", "dbname", "service_name")
    user, password = take(parts.username, "user", "username", "uid"), take(parts.password, "password", "pwd")
    return Address(system, take(parts.hostname, "host"), port, database, user, password, given)

"""Throwaway PostgreSQL and MariaDB servers on 127.0.0.1. `python -m tests.databases.servers` installs the programs."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "s3cr3t p@ss/'w"
_OWN = Path(__file__).parents[2] / ".servers"
# For each program, Debian's package and conda-forge's.
_PACKAGES = {"initdb": ("postgresql", "postgresql"), "mariadbd": ("mariadb-server-core", "mariadb")}
# Neither server runs as root.
_USER = "nobody" if os.geteuid() == 0 else None


def _find(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(name, path=os.pathsep.join(map(str, [_OWN / "bin", *debian, os.environ["PATH"], "/usr/sbin"])))


def install():
    if not (missing := [packages for name, packages in _PACKAGES.items() if not _find(name)]):
        return
    debian, conda = zip(*missing, strict=True)
    if _USER and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        command = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *debian]
    elif manager := shutil.which("micromamba") or shutil.which("conda"):
        command = [manager, "create", "-y", "-q", "-p", _OWN, "--override-channels", "-c", "conda-forge", *conda]
    else:
        raise SystemExit(f"The tests need database servers: install {' and '.join(debian)}, or micromamba.")
    subprocess.run(
        command, check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, stdout=subprocess.DEVNULL
    )


@dataclass(frozen=True)
class Server:
    """A database `shop`, with a user of that name who may do anything."""

    system: str
    port: int

    @property
    def url(self):
        return f"{self.system}://127.0.0.1:{self.port}/shop"

    def connect(self):
        login = {"host": "127.0.0.1", "port": self.port, "user": "shop", "password": PASSWORD}
        if self.system == "mariadb":
            import pymysql

            return pymysql.connect(**login, database="shop", autocommit=True)
        import psycopg2

        connection = psycopg2.connect(**login, dbname="shop")
        connection.autocommit = True
        return connection

    def sql(self, *statements):
        """Run statements and return the last one's rows."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None


def _run(name, *arguments, **options):
    program = _find(name)
    assert program, f"{name} is not installed. Run: python -m tests.databases.servers"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([program, *map(str, arguments)], user=_USER, cwd="/", **quiet, **options)


@contextmanager
def _place():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        yield Path(folder), port


@contextmanager
def _serving(process, stop, first_login):
    from tenacity import Retrying, stop_after_delay, wait_fixed

    try:
        Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True)(first_login)
        yield
    finally:
        process.send_signal(stop)
        process.wait()


@contextmanager
def postgres():
    import psycopg2

    with _place() as (folder, port):
        (folder / "password").write_text(PASSWORD)
        options = ["-U", "shop", "--pwfile", folder / "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        assert _run("initdb", "-D", folder / "data", "--no-sync", *options).wait() == 0
        # A zone and a date style that no reader may rely on.
        settings = ["-c", "TimeZone=Asia/Tokyo", "-c", "DateStyle=German", "-F"]
        process = _run("postgres", "-D", folder / "data", "-h", "127.0.0.1", "-p", port, "-k", folder, *settings)

        def create():
            login = {"host": "127.0.0.1", "port": port, "user": "shop", "password": PASSWORD, "dbname": "postgres"}
            with closing(psycopg2.connect(**login)) as connection:
                connection.autocommit = True
                connection.cursor().execute("CREATE DATABASE shop")

        with _serving(process, signal.SIGQUIT, create):
            yield Server("postgresql", port)


@contextmanager
def mariadb():
    with _place() as (folder, port):
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--debug-no-sync"]
        assert _run("mariadb-install-db", *common, "--skip-test-db").wait() == 0
        quoted = PASSWORD.replace("'", "''")
        (folder / "init.sql").write_text(
            f"CREATE DATABASE shop;\nGRANT ALL ON *.* TO shop@'127.0.0.1' IDENTIFIED BY '{quoted}';"
        )
        network = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--skip-name-resolve"]
        process = _run("mariadbd", *common, *network, f"--init-file={folder}/init.sql", "--default-time-zone=+09:00")
        server = Server("mariadb", port)
        with _serving(process, signal.SIGKILL, lambda: server.sql("SELECT 1")):
            yield server


if __name__ == "__main__":
    install()

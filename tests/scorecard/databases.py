"""Real databases for the card's SQL. A server is started on loopback, if it is installed."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

START_SECONDS = 120


@dataclass
class Database:
    dialect: str
    connection: object
    mark: str
    quote: str = '"'

    def score(self, sql, rows, types):
        """Load the rows into columns of these types, and return the query's columns by id."""
        names = [self.quote + n.replace(self.quote, 2 * self.quote) + self.quote for n in types]
        columns = ", ".join(map("{} {}".format, names, types.values()))
        cursor = self.connection.cursor()
        cursor.execute("DROP TABLE IF EXISTS applicants")
        cursor.execute(f"CREATE TABLE applicants ({columns})")
        marks = ", ".join([self.mark] * len(types))
        cursor.executemany(f"INSERT INTO applicants VALUES ({marks})", rows[list(types)].rows())
        cursor.execute(sql)
        found = zip(*sorted(cursor.fetchall()), strict=True)
        return dict(
            zip((column[0].lower() for column in cursor.description), map(list, found), strict=True)
        )


@contextmanager
def open_database(dialect):
    with OPENERS[dialect]() as connection, closing(connection):
        mark = "?" if dialect in ("sqlite", "duckdb") else "%s"
        yield Database(dialect, connection, mark, "`" if dialect == "mysql" else '"')


@contextmanager
def _open_sqlite():
    yield sqlite3.connect(":memory:")


@contextmanager
def _open_duckdb():
    yield pytest.importorskip("duckdb").connect()


@contextmanager
def _open_postgres():
    psycopg, port = pytest.importorskip("psycopg"), _find_free_port()
    initdb = _find_program("initdb", *map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    with _serve(
        [initdb, "-D", "data", "-U", "card", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"],
        [Path(initdb).with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""],
    ):
        address = {"host": "127.0.0.1", "port": port, "user": "card", "dbname": "postgres"}
        yield _connect(psycopg, autocommit=True, **address)


@contextmanager
def _open_mysql():
    pymysql, port = pytest.importorskip("pymysql"), _find_free_port()
    server = _find_program("mysqld", "/usr/sbin")
    install = (
        shutil.which("mariadb-install-db") if Path(server).resolve().name == "mariadbd" else None
    )
    options = ["--no-defaults", "--datadir={}/data"]
    with _serve(
        [install, *options, "--auth-root-authentication-method=normal"]
        if install
        else [server, *options, "--initialize-insecure"],
        [
            server,
            *options,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            "--socket={}/socket",
            "--loose-mysqlx=0",
        ],
    ):
        connection = _connect(pymysql, host="127.0.0.1", port=port, user="root", autocommit=True)
        connection.query("CREATE DATABASE cards CHARACTER SET utf8mb4")
        connection.select_db("cards")
        yield connection


def _find_program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *folders]))
    if not found:
        # CI installs the servers, so there a missing one must not pass for a skip.
        (pytest.fail if os.environ.get("FOLDSTACK_DATABASES") else pytest.skip)(f"no {name}")
    return found


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _serve(initialise, serve):
    """Run both commands in a new folder, which {} stands for. Servers refuse to run as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        first, second = ([str(word).format(folder) for word in c] for c in (initialise, serve))
        subprocess.run(first, cwd=folder, user=user, check=True)
        with subprocess.Popen(second, cwd=folder, user=user) as server:
            try:
                yield
            finally:
                server.terminate()


def _connect(driver, **keys):
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            return driver.connect(**keys)
        except driver.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


OPENERS = {
    "sqlite": _open_sqlite,
    "duckdb": _open_duckdb,
    "postgres": _open_postgres,
    "mysql": _open_mysql,
}

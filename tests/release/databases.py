"""Throwaway databases of both kinds, which can be saved and loaded again."""

import os
import re
import sqlite3
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

KINDS = ["sqlite", "postgres"]
# The files are where the embedded fleet keeps its own, so that it can open a recording too.
DATA_DIR = ".stackfleet"


class Sqlite:
    saved_as = "database.sqlite.xz"

    def __init__(self, folder: Path) -> None:
        self.path = folder / DATA_DIR / "stackfleet.db"
        self.path.parent.mkdir(exist_ok=True)
        self.url = f"sqlite://{self.path}"

    def rows(self, query: str) -> list[str]:
        """Returns each row as text, with a bar between its cells."""
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            return ["|".join("" if cell is None else str(cell) for cell in row) for row in connection.execute(query)]

    def save(self) -> bytes:
        """The servers must have ended. Closing the last connection moves the write-ahead log into the file."""
        self.rows("VACUUM")
        return self.path.read_bytes()

    def load(self, saved: bytes) -> None:
        self.path.write_bytes(saved)


class Postgres:
    saved_as = "database.sql.xz"

    def __init__(self) -> None:
        name, self.url = f"release_{uuid.uuid4().hex}", os.environ["STACKFLEET_TEST_POSTGRES"]
        self.rows(f"CREATE DATABASE {name}")
        self.url = urlsplit(self.url)._replace(path=f"/{name}").geturl()

    def rows(self, query: str) -> list[str]:
        """Returns each row as text, with a bar between its cells."""
        options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set", "ON_ERROR_STOP=1"]
        return subprocess.check_output(["psql", *options, self.url], input=query, text=True).splitlines()

    def save(self) -> bytes:
        dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", self.url], text=True)
        # Only some versions of PostgreSQL understand these lines, and none needs them.
        return re.sub(r"(?m)^(\\(un)?restrict |SET transaction_timeout |-- Dumped ).*\n", "", dump).encode()

    def load(self, saved: bytes) -> None:
        self.rows(saved.decode())


Database = Sqlite | Postgres


def create(kind: str, folder: Path) -> Database:
    return Sqlite(folder) if kind == "sqlite" else Postgres()

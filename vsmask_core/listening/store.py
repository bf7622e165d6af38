"""The answers, in one SQLite file that the server and the commands may write to at once."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from vsmask_core.errors import VSMaskError

DATABASE_NAME = "responses.sqlite"
SCHEMA_VERSION = 1
SCHEMA = (
    "CREATE TABLE study (id TEXT NOT NULL)",
    "CREATE TABLE listeners (id TEXT PRIMARY KEY, withdrawn INTEGER NOT NULL DEFAULT 0, comment TEXT)",
    """CREATE TABLE answers (
        listener TEXT NOT NULL REFERENCES listeners, position INTEGER NOT NULL, answer TEXT NOT NULL,
        PRIMARY KEY (listener, position))""",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
LOCK_WAIT_S = 120


@dataclass
class Responses:
    """All that is kept of one listener."""

    answers: dict[int, str] = field(default_factory=dict)  # by position
    comment: str | None = None  # None until they have passed the comment page
    withdrawn: bool = False


@dataclass
class Changes:
    new_answers: int = 0
    new_withdrawals: int = 0
    deleted_answers: int = 0


def _read(database: sqlite3.Connection, listener: str) -> Responses | None:
    row = database.execute("SELECT comment, withdrawn FROM listeners WHERE id = ?", [listener]).fetchone()
    if row is None:
        return None
    answers = database.execute("SELECT position, answer FROM answers WHERE listener = ?", [listener])
    return Responses(dict(answers), row[0], bool(row[1]))


class Store:
    def __init__(self, folder: Path, study_id: str) -> None:
        self.path = folder / DATABASE_NAME
        # SQLite alone would make the file readable by every user.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        with self._transaction() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise VSMaskError(f"{self.path} comes from a newer VSMask. Upgrade VSMask to read it.")
            if version == 0:
                for statement in SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO study VALUES (?)", [study_id])
            if database.execute("SELECT id FROM study").fetchone() != (study_id,):
                raise VSMaskError(f"{self.path} belongs to another stimulus set. Move it back to its own.")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=LOCK_WAIT_S)) as database, database:
                # Withdrawn answers must leave the file too. A write-ahead log would keep them.
                database.execute("PRAGMA secure_delete = ON")
                # A reader that turns writer fails at once if the file is busy. Locking first waits instead.
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise VSMaskError(f"Cannot use {self.path}: {error}. Check the file and its disk.") from error

    def read(self, listener: str) -> Responses | None:
        with self._transaction() as database:
            return _read(database, listener)

    def read_all(self) -> dict[str, Responses]:
        with self._transaction() as database:
            listeners = database.execute("SELECT id FROM listeners ORDER BY id").fetchall()
            return {listener: found for (listener,) in listeners if (found := _read(database, listener))}

    def add(self, *batches: Mapping[str, Responses]) -> Changes:
        """Add all of the responses, or none if one contradicts a stored answer.

        A withdrawal deletes everything but the id, which stays so that no old export brings the answers back.
        """
        changes = Changes()
        with self._transaction() as database:
            for listener, new in (entry for batch in batches for entry in batch.items()):
                old = _read(database, listener) or Responses()
                if old.withdrawn or new.withdrawn:
                    changes.new_withdrawals += not old.withdrawn
                    changes.deleted_answers += len(old.answers)
                    database.execute("DELETE FROM answers WHERE listener = ?", [listener])
                    database.execute("REPLACE INTO listeners VALUES (?, 1, NULL)", [listener])
                    continue
                comment = new.comment if old.comment is None else old.comment
                database.execute("REPLACE INTO listeners VALUES (?, 0, ?)", [listener, comment])
                for position, answer in new.answers.items():
                    if position not in old.answers:
                        database.execute("INSERT INTO answers VALUES (?, ?, ?)", [listener, position, answer])
                        changes.new_answers += 1
                    elif old.answers[position] != answer:
                        raise VSMaskError(
                            f"Listener {listener} has two answers at position {position}: "
                            f"{old.answers[position]} and {answer}. Nothing was added. Export the file again."
                        )
        return changes

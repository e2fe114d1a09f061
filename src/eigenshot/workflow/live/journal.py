"""Every shot that a watch has taken, in SQLite: a row is there whole or not at all, whenever the process dies."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from eigenshot.errors import EigenshotError
from eigenshot.workflow.saving.plain import json_ready


class Journal:
    def __init__(self, folder: Path, source: Path) -> None:
        self._folder, self._lock = folder, Lock()
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / "journal.sqlite", timeout=0.5, check_same_thread=False)
            tables = self._database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            if set(tables) - {("shots",), ("source",), ("state",)}:
                self.close()
                raise EigenshotError(f"eigenshot did not write {folder / 'journal.sqlite'}: move it")
            # Locked for as long as we run, so that two watches can't share a folder.
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS shots (name TEXT PRIMARY KEY, row TEXT);"
                "CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT);"
                "CREATE TABLE IF NOT EXISTS source (id INTEGER PRIMARY KEY, path TEXT)"
            )
            self._database.execute("INSERT OR IGNORE INTO source VALUES (1, ?)", [str(source)])
            self._database.commit()
        if (earlier := self._database.execute("SELECT path FROM source").fetchone()[0]) != str(source):
            self.close()
            raise EigenshotError(f"{folder} holds a watch of {earlier}: choose another output folder")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise EigenshotError(
                f"can't write to {self._folder} ({error}): free some space or stop the other watch, and start again to go on"
            ) from error

    def put(self, rows: Mapping[str, dict[str, Any]]) -> None:
        """Add rows, or replace them in their places."""
        with self._writing(), self._database:
            self._database.executemany(
                "INSERT INTO shots VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET row = excluded.row",
                [(name, json.dumps(json_ready(row))) for name, row in rows.items()],
            )

    def remember(self, name: str, value: Any) -> None:
        with self._writing(), self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO state VALUES (?, ?)", [name, json.dumps(json_ready(value))]
            )

    def recall(self, name: str) -> Any:
        with self._lock:
            found = self._database.execute("SELECT value FROM state WHERE name = ?", [name]).fetchone()
        return found and json.loads(found[0])

    def names(self) -> list[str]:
        with self._lock:
            return [name for (name,) in self._database.execute("SELECT name FROM shots ORDER BY rowid")]

    def rows(self, since: int = 0, most: int = -1) -> list[dict[str, Any]]:
        """Those of the shots from this index on."""
        with self._lock:
            rows = self._database.execute(
                "SELECT row FROM shots ORDER BY rowid LIMIT ? OFFSET ?", [most, since]
            ).fetchall()
        return [json.loads(row) for (row,) in rows]

    def close(self) -> None:
        self._database.close()

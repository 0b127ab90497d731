"""Points a moved or copied workspace's MLflow store at its own artifacts.

MLflow keeps every artifact location as an absolute URI, and has no call that changes one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

WAIT_SECONDS = 20  # for another process's lock, as long as MLflow waits
_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def relocate_artifacts(database: Path, artifacts: Path) -> None:
    """Writes only if the workspace is no longer where its store says."""
    here = artifacts.as_uri()
    with closing(sqlite3.connect(database, timeout=WAIT_SECONDS)) as connection, connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "experiments" not in tables:
            return
        elsewhere = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE ? AND artifact_location != ?",
            [f"file://%/{artifacts.name}", here],
        ).fetchall()
        for (old,) in elsewhere:
            for table in tables & _LOCATIONS.keys():
                for column in _LOCATIONS[table]:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": here},
                    )

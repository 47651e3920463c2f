"""Finished work, kept under a key of its settings and its data."""

import json
from pathlib import Path

from omopstack.files import write_text
from omopstack.site.tasks import Result

VERSION = 1


class Store:
    """A file per piece of work, so that work under a new key takes the place of the old."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str, key: str) -> Result | None:
        try:
            kept = json.loads((self._folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return kept["result"] if (kept.get("version"), kept.get("key")) == (VERSION, key) else None

    def put(self, name: str, key: str, result: Result) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        text = json.dumps({"version": VERSION, "key": key, "result": result})
        write_text(self._folder / f"{name}.json", text, private=True)

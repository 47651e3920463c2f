"""A folder or zip of table files, as a catalogue. A table is parsed once in a command, when it is first asked for."""

import hashlib
import re
import shutil
import threading
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import duckdb

from omopstack.databases import cdm
from omopstack.databases.delimited import read_layout
from omopstack.databases.embedded import Embedded, reason
from omopstack.databases.engine import Table
from omopstack.databases.sqltext import file_literal, quote
from omopstack.databases.values import Source, convert
from omopstack.errors import OmopstackError

MAX_FILES = 100_000
MAX_COMPRESSION = 200
_FILE = re.compile(
    r"(?P<stem>.+?)(?:\.(?:snappy|zstd|gz|gzip))?\.(?P<format>parquet|pq|(?:csv|tsv|txt|tab|psv)(?:\.gz)?)"
)
_DATA = re.compile(r"\.(parquet|pq|csv|tsv|txt|tab|psv|xlsx?|ods|sas7bdat|dta|rds|feather|arrow|dat)\b")
_UNREAD = ("episode_event", "source_to_concept_map")  # standard tables whose names hold another's
# 2b_concept, cdm_person, person_001, person.part-2
_PART = re.compile(
    r"(?:\d+[a-z]?_|(?:cdm|omop|dbo|public)[._])?(?P<table>.+?)(?:[._-]?(?:part|chunk)?[._-]?\d+(?:[._-]\d+)*)?"
)


@dataclass(frozen=True)
class _File:
    path: PurePosixPath
    table: str
    folder: PurePosixPath
    """The folder that holds the table, be that one file or a folder of parts."""
    part: str
    parquet: bool


def _is_hidden(path: PurePosixPath) -> bool:
    return any(step.startswith((".", "_", "~$")) for step in path.parts)


def _of_cdm(path: PurePosixPath) -> bool:
    return (file := _classify(path)) is not None and file.table in cdm.TABLES


def _classify(path: PurePosixPath) -> _File | None:
    match = _FILE.fullmatch(path.name.lower())
    if not match or _is_hidden(path):
        return None
    stem, parquet = re.sub(r"\s", "_", match["stem"]), match["format"] in ("parquet", "pq")
    numbered = _PART.fullmatch(stem)
    table = numbered["table"] if numbered and numbered["table"] in cdm.TABLES else stem
    for folder in path.parents:
        name = folder.name.lower().removesuffix(".parquet").removesuffix(".csv")
        # A folder named vocabulary usually holds Athena's download, and not parts of the table of that name.
        if name in cdm.TABLES and (table == name or table not in cdm.TABLES) and name != "vocabulary":
            return _File(path, name, folder.parent, str(path.relative_to(folder).with_name(stem)).lower(), parquet)
    return _File(path, table, path.parent, stem, parquet)


class FolderCatalogue:
    """A schema, where one is given, is a subfolder. One that names no subfolder is passed over."""

    def __init__(self, name: str, root: Path, engine: Embedded, scratch: Path) -> None:
        self._name, self._root, self._engine, self._scratch = name, root, engine, scratch
        self._members = {PurePosixPath(member.replace("\\", "/")): member for member in sorted(self._list())}
        self._files = [file for path in self._members if (file := _classify(path))]
        self._tables: dict[tuple[_File, ...], Table | OmopstackError] = {}
        self._lock = threading.Lock()
        engine.confine(files=[(root / file.path).resolve() for file in self._files] if root.is_dir() else [])

    def has_schema(self, schema: str) -> bool:
        return True

    def places(self, table: str) -> list[str]:
        return sorted({str(file.folder) for file in self._files if file.table == table.lower()})

    def find(self, schema: str | None, table: str) -> Table | None:
        inside = [file for file in self._files if schema and f"/{schema}/".lower() in f"/{file.folder}/".lower()]
        files = tuple(file for file in inside or self._files if file.table == table.lower())
        if not files and ("person_id" in cdm.TABLES.get(table, ()) or table.startswith("concept")):
            self._refuse_namesake(table)
        with self._lock:
            if files and files not in self._tables:
                try:
                    self._tables[files] = self._load(files)
                except OmopstackError as error:
                    self._tables[files] = error
        if isinstance(found := self._tables.get(files), OmopstackError):
            raise OmopstackError(*found.problems)
        return found

    def _refuse_namesake(self, table: str) -> None:
        """An absent table reads as empty, so one that is only misnamed must not pass for absent."""
        for path in self._members:
            named = "_" + re.sub(r"[^a-z0-9]+", "_", path.name.lower())
            fullest = max((name for name in (*cdm.TABLES, *_UNREAD) if f"_{name}_" in named), key=len, default=None)
            if fullest == table and _DATA.search(path.name.lower()) and not _is_hidden(path) and not _of_cdm(path):
                raise OmopstackError(
                    f"{self._name}: {self._root / path} looks like the table {table}, but is not read under that name "
                    f"or in that format. Save it as {table}.csv or {table}.parquet, or move it out of the source."
                )

    def _list(self) -> list[str]:
        try:
            if self._root.is_dir():
                paths = _walk(self._root)
            else:
                with zipfile.ZipFile(self._root) as archive:
                    paths = archive.namelist()
        except (OSError, zipfile.BadZipFile) as error:
            raise OmopstackError(
                f"{self._name}: {self._root} cannot be read ({error}). Check its rights, and that it is a whole copy."
            ) from None
        if len(paths) > MAX_FILES:
            raise OmopstackError(
                f"{self._name}: {self._root} holds over {MAX_FILES:,} files. Set source to the tables' own folder."
            )
        return paths

    def _load(self, files: tuple[_File, ...]) -> Table:
        table = files[0].table
        parts = Counter(file.part for file in files)
        clash = [file for file in files if parts[file.part] > 1 or file.parquet != files[0].parquet]
        if clash:
            shown = dict.fromkeys(str(file.path) for file in [*clash[:3], files[0]])
            raise OmopstackError(
                f"{self._name}: {self._root} holds the table {table} more than once: {', '.join(shown)}. "
                "Remove all but one, or name one subfolder as cdmSchema."
            )
        with self._engine.cursor() as cursor:
            paths = [path for file in files if (path := self._typed(cursor, file))]
            if not paths:
                raise OmopstackError(
                    f"{self._name}: {self._root / files[0].path}: is empty, without even a header. "
                    "Export it again, or remove it if the table has no rows."
                )
            taken = sum(other[0].table == table for other in self._tables)
            view = quote(f"{table}_{taken}" if taken else table)
            scan = f"read_parquet([{', '.join(map(file_literal, paths))}], union_by_name = true)"
            cursor.execute(f"CREATE VIEW {view} AS FROM {scan}")
            return Table(f"main.{view}", _columns(cursor, view))

    def _typed(self, cursor: duckdb.DuckDBPyConnection, file: _File) -> Path | None:
        """The file as Parquet with numbers and dates in their own types, or None if it has not even a header."""
        label = f"{self._name}: {self._root / file.path}"
        try:
            stat = (self._root / file.path if self._root.is_dir() else self._root).stat()
            version = f"{file.path} {stat.st_size} {stat.st_mtime_ns}".encode(errors="replace")
            typed = self._scratch / f"{hashlib.sha256(version).hexdigest()[:16]}.parquet"
            if typed.exists():
                return typed
            path = (self._root / file.path).resolve() if self._root.is_dir() else self._unpack(file, label)
            if file.parquet:
                scan = f"read_parquet({file_literal(path)})"
                source = Source(label, scan, _columns(cursor, scan))
                if not source.parsed():
                    return path.replace(typed) if path.parent == self._scratch else path
            elif layout := read_layout(path, file.table, label):
                source = Source.of_text(label, layout)
            else:
                return None
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise OmopstackError(
                f"{label}: cannot be read ({reason(error)}). Check its rights, and that it is a whole copy."
            ) from None
        convert(cursor, source, draft := typed.with_suffix(".part"))
        if path.parent == self._scratch:
            path.unlink()
        return draft.replace(typed)

    def _unpack(self, file: _File, label: str) -> Path:
        path = self._scratch / f"unpacked{file.path.suffix.lower()}"
        with zipfile.ZipFile(self._root) as archive:
            member = archive.getinfo(self._members[file.path])
            if member.file_size > max(MAX_COMPRESSION * member.compress_size, 100_000_000):
                raise OmopstackError(
                    f"{label}: would grow over {MAX_COMPRESSION} times when unpacked. "
                    "If that is right, unpack the zip yourself and set source to the folder."
                )
            if member.file_size > shutil.disk_usage(self._scratch).free:
                raise OmopstackError(f"{label}: does not fit on the disk when unpacked. Choose another --out.")
            with archive.open(member) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        return path


def _walk(root: Path) -> list[str]:
    """Unlike a glob, this follows links and fails on a folder that it cannot read."""
    paths: list[str] = []
    folders, seen = [root], {root}
    while folders and len(paths) <= MAX_FILES:
        for path in folders.pop().iterdir():
            if not path.is_dir():
                paths.append(path.relative_to(root).as_posix())
            elif not path.name.startswith(".") and path.name != "lost+found" and path.resolve() not in seen:
                seen.add(path.resolve())
                folders.append(path)
    return paths


def _columns(cursor: duckdb.DuckDBPyConnection, scan: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in cursor.execute(f"DESCRIBE FROM {scan}").fetchall()}

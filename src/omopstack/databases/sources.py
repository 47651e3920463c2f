"""Opens a `source` with the engine that suits it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from omopstack.databases.database import Database
from omopstack.databases.embedded import Embedded
from omopstack.databases.folders import FolderCatalogue
from omopstack.errors import OmopstackError
from omopstack.limits import Limits
from omopstack.spec.databases import DatabaseSpec

_KINDS = "a postgresql:// URL, a DuckDB file, or a folder or zip of Parquet or delimited tables"


@contextmanager
def connect(spec: DatabaseSpec, limits: Limits) -> Iterator[Database]:
    """A read-only connection. Whatever it unpacks or spills is under `limits.scratch`, for later ones to reuse."""
    if re.match(r"(?i)postgres(ql)?(\+\w+)?://", spec.source):
        from omopstack.databases.postgres import open_postgres  # SQLAlchemy is slow to import.

        with open_postgres(spec.name, spec.source) as (server, catalogue):
            yield Database(spec, server, catalogue)
        return
    path = _path(spec)
    scratch = limits.scratch.resolve() / hashlib.sha256(bytes(path)).hexdigest()[:16]
    try:
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OmopstackError(f"{limits.scratch}: cannot be written ({error.strerror}). Choose another --out.") from None
    with closing(Embedded(spec.name, limits, scratch)) as engine:
        if path.is_dir() or path.suffix.lower() == ".zip":
            yield Database(spec, engine, FolderCatalogue(spec.name, path, engine, scratch))
        else:
            yield Database(spec, engine, engine.attach(path))


def _path(spec: DatabaseSpec) -> Path:
    if "://" in spec.source:
        raise OmopstackError(f"{spec.name}: source is a kind of URL that cannot be read. Give {_KINDS}.")
    path = Path(spec.source)
    if not path.exists():
        # A mistyped connection string is taken for a path, and may hold a password.
        shown = "" if re.search(r"(?i)@|password|pwd", spec.source) else f" {path}"
        raise OmopstackError(f"{spec.name}: the source{shown} does not exist. Give {_KINDS}.")
    return path.resolve()

"""Read-only access to an OMOP CDM in PostgreSQL, a DuckDB file, or a folder or zip of tables."""

from omopstack.databases.database import Database
from omopstack.databases.sources import connect
from omopstack.databases.sqltext import load_sql

__all__ = ["Database", "connect", "load_sql"]

"""Plays the database administrator: loads a simulated site into PostgreSQL and makes a role that can only read it.

python load.py FILE.duckdb ADMIN_URL     with the reader's password in READER_PASSWORD
"""

import os
import sys

import duckdb
import psycopg
from psycopg.sql import SQL, Identifier

file, url = sys.argv[1:]
with duckdb.connect(file, read_only=True) as source, psycopg.connect(url) as server:
    if server.execute("SELECT to_regnamespace('cdm')").fetchone() != (None,):
        sys.exit()
    server.execute("CREATE SCHEMA cdm")
    for (name,) in source.execute("SHOW TABLES").fetchall():
        table, target = source.table(name), Identifier("cdm", name)
        kinds = (str(kind).replace("DOUBLE", "DOUBLE PRECISION") for kind in table.types)
        columns = (SQL("{} " + kind).format(Identifier(c)) for c, kind in zip(table.columns, kinds, strict=True))
        server.execute(SQL("CREATE TABLE {} ({})").format(target, SQL(", ").join(columns)))
        with server.cursor().copy(SQL("COPY {} FROM STDIN (FORMAT csv)").format(target)) as copy:
            copy.write(table.pl().write_csv(include_header=False))
        server.execute(SQL("ANALYZE {}").format(target))
    server.execute(
        SQL(
            "CREATE ROLE omopstack LOGIN PASSWORD {}; ALTER ROLE omopstack SET default_transaction_read_only = on;"
            "REVOKE TEMP ON DATABASE postgres FROM PUBLIC;"
            "GRANT USAGE ON SCHEMA cdm TO omopstack; GRANT SELECT ON ALL TABLES IN SCHEMA cdm TO omopstack"
        ).format(os.environ["READER_PASSWORD"])
    )

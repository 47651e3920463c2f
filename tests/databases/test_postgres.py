import polars as pl
import pytest

from omopstack.errors import OmopstackError
from tests.databases.sites import base_tables, opened


def test_the_test_role_has_select_alone(postgres, tmp_path):
    with opened(postgres.load({}), tmp_path) as db:
        sql = "SELECT has_database_privilege(current_database(), 'TEMP'), current_setting('transaction_read_only')"
        assert db.fetch(sql).row(0) == (False, "on")


def test_even_a_superuser_cannot_write(postgres, tmp_path):
    spec = postgres.load(base_tables()).model_copy(update={"source": postgres.url("postgres")})
    with opened(spec, tmp_path) as db, pytest.raises(OmopstackError, match="Nothing may be written"):
        db.fetch(f"DELETE FROM {spec.cdm_schema}.person RETURNING person_id")
    assert postgres.execute(f"SELECT count(*) FROM {spec.cdm_schema}.person") == [(3,)]


def test_all_queries_see_one_snapshot(postgres, tmp_path):
    spec = postgres.load(base_tables())
    with opened(spec, tmp_path) as db:
        postgres.execute(f"DELETE FROM {spec.cdm_schema}.person")
        with pytest.raises(OmopstackError, match="division by zero"):
            db.fetch("SELECT 1 / (person_id - 3) FROM @person p")
        assert db.fetch("SELECT count(*) FROM @person p").item() == 3


def test_missing_rights_and_twin_names_are_listed(postgres, tmp_path):
    death = pl.DataFrame({"person_id": [1]})
    twins = {"provider": death, "PROVIDER": death, "drug_era": pl.DataFrame({"person_id": [1], "PERSON_ID": [2]})}
    spec = postgres.load(base_tables() | {"death": death} | twins)
    schema = spec.cdm_schema
    postgres.execute(
        f"REVOKE SELECT ON {schema}.death, {schema}.person FROM reader;"
        f"GRANT SELECT (person_id, year_of_birth) ON {schema}.person TO reader"
    )
    with opened(spec, tmp_path) as db:
        person, death, provider, era = db.problems(
            {"person": ["year_of_birth", "gender_concept_id"], "death": [], "provider": [], "drug_era": []}
        )
        assert "may not read gender_concept_id in" in person
        assert f'GRANT SELECT ON "{schema}"."death"' in death
        assert "letter case" in provider and "letter case" in era
        assert db.fetch("SELECT max(year_of_birth) FROM @person p").item() == 1970
        with pytest.raises(OmopstackError, match="GRANT SELECT"):
            db.has_rows("death")


def test_an_index_on_32_bit_ids_is_used(postgres, tmp_path):
    spec = postgres.load({"person": pl.select(person_id=pl.int_range(20_000, dtype=pl.Int32))})
    postgres.execute(f"CREATE INDEX by_id ON {spec.cdm_schema}.person (person_id)")
    with opened(spec, tmp_path) as db:
        sql = db.render("SELECT person_id FROM @person p WHERE person_id = 5")
    assert "by_id" in str(postgres.execute(f"EXPLAIN {sql}"))


@pytest.mark.parametrize("midway", [False, True])
def test_a_dropped_connection_is_an_error_with_a_remedy(postgres, tmp_path, midway):
    with opened(postgres.load({}), tmp_path) as db:
        backend = db.fetch("SELECT pg_backend_pid()").item()
        stream = db.stream("SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
        if midway:
            next(stream)
        postgres.execute(f"SELECT pg_terminate_backend({backend})")
        with pytest.raises(OmopstackError, match=r"connection to PostgreSQL was lost.*same command again"):
            list(stream)
        with pytest.raises(OmopstackError, match="was lost"):
            db.fetch("SELECT 1")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://nobody:hunter2@/postgres?host={folder}",
        "postgres://reader:hunter2@/absent?host={folder}",
        "postgresql+psycopg2://reader@/absent?host={folder}&password=hunter2",
        "postgresql://reader:x@hunter2@/postgres?host={folder}",
        "postgresql://reader:hunter2/postgres?host={folder}",
        "postgresql://reader:hunter2@/postgres?host={folder}&unknown=1",
    ],
)
def test_no_password_reaches_an_error_or_a_log(postgres, tmp_path, url, caplog):
    caplog.set_level("DEBUG")
    with (
        pytest.raises(OmopstackError, match="PGPASSWORD") as caught,
        opened(url.format(folder=postgres.folder), tmp_path),
    ):
        pass
    assert "hunter2" not in str(caught.value)
    assert "hunter2" not in caplog.text
    assert caught.value.__context__ is None and caught.value.__cause__ is None

import psycopg
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from unwaive.store import schema
from unwaive.store.database import Database

from support.workspace import QUICK, failure, junit
from support.writers import check_concurrent_writers


def test_the_migrations_arrive_at_the_schema(postgres):
    engine = sqlalchemy.create_engine(
        postgres.replace(":", "+psycopg:", 1), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as connection:
        Database.upgrade(connection)
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_concurrent_writers_lose_and_double_nothing(postgres, tmp_path):
    check_concurrent_writers(postgres, tmp_path)


def test_sweep_ingest_and_prune_share_it(repo, postgres, monkeypatch):
    monkeypatch.setenv("CI", "true")
    repo.waive("test_x.py::test_a")
    settings = f'database = "{postgres}"\nplatforms = ["A", "B"]\n{QUICK}'
    repo.commit("start", {"test_x.py": "def test_a(): pass", "unwaive.toml": settings})
    assert repo.verdicts("--platform", "A") == {"test_a": "narrow"}
    cases = [("test_x", "test_a"), ("test_x", "test_%_?", failure()), ("test_x", "test_%_?")]
    repo.write(
        {
            f"r/{n}.xml": junit(*cases, timestamp=f"2020-01-01T00:{n // 60:02}:{n % 60:02}")
            for n in range(120)
        }
    )
    assert [repo.json("ingest", "r", "--platform", "B")["repeated"] for _ in range(2)] == [0, 120]
    assert repo.json("prune", "--older-than", "1d") == {"deleted": 120}
    assert repo.verdicts("--no-run", "--apply") == {"test_a": "fixed"}
    assert not (repo.root / ".unwaive/results.sqlite").exists()


def test_a_newer_store_is_refused_untouched_and_no_password_is_shown(project, postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
        project.write(
            {"unwaive.toml": f'database = "{postgres.replace("@", ":s3cret@")}"', "waives.txt": ""}
        )
        result = project.run("sweep")
        result.expect(2)
        assert "upgrade unwaive" in result.err
        assert "s3cret" not in result.err
        assert connection.execute(
            "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
        ).fetchone() == (1,)

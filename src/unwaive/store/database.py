"""Opens the database and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from unwaive.store import schema
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

_MIGRATIONS = Path(__file__).with_name("migrations")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120
_WRITERS_LOCK = 0x756E776169766  # Any number that no other program uses.


class Database:
    def __init__(self, location: str, root: Path) -> None:
        """`location` is a PostgreSQL URL or a file: absolute or from `root`, with or without `sqlite:///` before it."""
        self.is_sqlite = "://" not in location or location.startswith("sqlite:///")
        self.name, self._engine = _sqlite(location, root) if self.is_sqlite else _postgres(location)
        try:
            self._migrate()
        except UnwaiveError:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def insert(self, table: sa.Table) -> Any:
        """A statement that can say what happens on a conflict."""
        return import_module(f"sqlalchemy.dialects.{self._engine.name}").insert(table)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            advice = (
                "or move it aside to start an empty one"
                if self.is_sqlite
                else "or correct `database`"
            )
            problem = " ".join(str(error.orig).split())
            raise UnwaiveError(
                f"cannot use the store {self.name}: {problem}; mend that, {advice}"
            ) from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            # Taking the lock first makes writers queue; taken halfway, one of them would fail.
            lock = (
                "BEGIN IMMEDIATE"
                if self.is_sqlite
                else f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
            )
            connection.exec_driver_sql(lock)
            yield connection

    def _migrate(self) -> None:
        with self.reading() as connection:
            tables = sa.inspect(connection).get_table_names()
            version = "alembic_version" in tables and connection.scalar(
                sa.text("SELECT * FROM alembic_version")
            )
        if version == schema.VERSION:
            return
        if version and not any(_MIGRATIONS.glob(f"versions/{version}_*.py")):
            raise UnwaiveError(
                f"the store {self.name} has schema {version}, and this unwaive knows up to {schema.VERSION}; "
                "upgrade unwaive (the store was not touched)"
            )
        with self.writing() as connection:
            if not sa.inspect(connection).has_table(
                "alembic_version"
            ):  # A new store is spared importing Alembic.
                schema.metadata.create_all(connection)
                connection.execute(
                    sa.text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
                )
                connection.execute(
                    sa.text("INSERT INTO alembic_version VALUES (:v)"), {"v": schema.VERSION}
                )
            else:
                self.upgrade(connection)

    @staticmethod
    def upgrade(connection: sa.Connection) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


def _sqlite(location: str, root: Path) -> tuple[str, sa.Engine]:
    path = root / Path(location.removeprefix("sqlite:///")).expanduser()
    with suppress(OSError):  # Connecting reports it.
        path.parent.mkdir(parents=True, exist_ok=True)
    options = {"timeout": _SECONDS_TO_WAIT_FOR_A_LOCK, "isolation_level": None}
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args=options)
    # One report adds a row to every test's stretch of the file, so it pays to hold many pages.
    sa.event.listen(
        engine, "connect", lambda connection, _: connection.execute("PRAGMA cache_size = -65536")
    )
    return files.display_path(path), engine


def _postgres(location: str) -> tuple[str, sa.Engine]:
    if not location.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise UnwaiveError(
            f"`database` cannot be a {location.partition(':')[0]} URL; give postgresql://... or a file"
        )
    try:
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
        engine = sa.create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 20})
    except ImportError:
        raise UnwaiveError(
            "a PostgreSQL store needs its driver; run `pip install 'psycopg[binary]'`"
        ) from None
    except (ValueError, sa.exc.ArgumentError):
        raise UnwaiveError(
            "`database` is not a URL of the form postgresql://USER@HOST:PORT/NAME; correct it"
        ) from None
    return url.set(drivername="postgresql", query={}).render_as_string(), engine

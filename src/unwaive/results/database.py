"""Opens the database and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from unwaive import files
from unwaive.errors import UnwaiveError
from unwaive.results import schema

_MIGRATIONS = Path(__file__).with_name("migrations")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120


class Database:
    def __init__(self, location: str, root: Path) -> None:
        """`location` is a file, absolute or from `root`, with or without `sqlite:///` before it."""
        if "://" in location and not location.startswith("sqlite:///"):
            raise UnwaiveError(f"`database` cannot be a {location.partition(':')[0]} URL; give the path of a file")
        path = root / Path(location.removeprefix("sqlite:///")).expanduser()
        self.name = files.shown(path)
        with suppress(OSError):  # Connecting reports it.
            path.parent.mkdir(parents=True, exist_ok=True)
        url = sa.URL.create("sqlite", database=str(path))
        self._engine = sa.create_engine(
            url, connect_args={"timeout": _SECONDS_TO_WAIT_FOR_A_LOCK, "isolation_level": None}
        )
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise UnwaiveError(
                f"cannot use the store {self.name}: {error.orig}; mend that, or move it aside to start an empty one"
            ) from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            # Taking the lock first makes writers queue; taken halfway, one of them would fail.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _migrate(self) -> None:
        with self.reading() as connection:
            tables = sa.inspect(connection).get_table_names()
            version = "alembic_version" in tables and connection.scalar(sa.text("SELECT * FROM alembic_version"))
        if version == schema.VERSION:
            return
        if version and not any(_MIGRATIONS.glob(f"versions/{version}_*.py")):
            raise UnwaiveError(
                f"the store {self.name} has schema {version}, and this unwaive knows up to {schema.VERSION}; "
                "upgrade unwaive (the store was not touched)"
            )
        with self.writing() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):  # A new store is spared importing Alembic.
                schema.metadata.create_all(connection)
                connection.execute(sa.text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
                connection.execute(sa.text("INSERT INTO alembic_version VALUES (:v)"), {"v": schema.VERSION})
            else:
                self.upgrade(connection)

    @staticmethod
    def upgrade(connection: sa.Connection, target: str = "head") -> None:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, target)

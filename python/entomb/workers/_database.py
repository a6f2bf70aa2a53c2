"""Opening the database, and its schema."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, LiteralString, Self

import psycopg
from saq.queue.postgres import PostgresQueue

from .. import _waiting
from .._errors import EntombError
from .._fork import Owner, protect_running_loop

# _MIGRATIONS[n] takes the schema from version n to n + 1.
_MIGRATIONS: list[LiteralString] = [
    """
    CREATE TABLE entomb_jobs (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        queue text NOT NULL,
        principal text NOT NULL,
        key text NOT NULL,
        digest text NOT NULL,
        state text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'done')),
        request bytea CHECK ((request IS NOT NULL) = (state = 'queued')),
        worker text,
        lease_until timestamptz,
        cancel boolean NOT NULL DEFAULT false,
        result bytea CHECK ((result IS NOT NULL) = (state = 'done')),
        files text NOT NULL DEFAULT 'quarantined',
        labels bytea NOT NULL,
        submitted timestamptz NOT NULL DEFAULT now(),
        ended timestamptz,
        UNIQUE (queue, principal, key));
    CREATE INDEX entomb_jobs_by_end ON entomb_jobs (queue, ended);
    CREATE TABLE entomb_files (
        job bigint NOT NULL REFERENCES entomb_jobs ON DELETE CASCADE,
        artifact text NOT NULL,
        start bigint NOT NULL,
        data bytea NOT NULL,
        PRIMARY KEY (artifact, start));
    CREATE INDEX entomb_files_by_job ON entomb_files (job);
    INSERT INTO entomb_settings VALUES ('digest_secret', gen_random_uuid()::text || gen_random_uuid()::text)
    """
]


class _BoundedCursor(psycopg.AsyncCursor[Any]):
    """A database that has gone silent cannot enforce its own `statement_timeout`."""

    async def execute(self, *arguments: Any, **options: Any) -> Self:
        try:
            async with asyncio.timeout(_waiting.SILENCE_SECONDS):
                return await super().execute(*arguments, **options)
        except TimeoutError:
            raise psycopg.OperationalError(f"the database gave no answer in {_waiting.SILENCE_SECONDS:g} s") from None


@asynccontextmanager
async def open_queue(url: str, name: str) -> AsyncIterator[PostgresQueue]:
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        url = ""  # The complaint quotes it, password and all, so nothing may be chained to that.
    if not url:
        raise EntombError("database_failed", "the database URL is not one; write postgresql://USER:PASSWORD@HOST/NAME")
    owner = Owner()
    protect_running_loop()
    async with AsyncExitStack() as stack:
        queue = PostgresQueue(url=url, name=name, min_size=2)
        queue.pool.kwargs = {"autocommit": True, "cursor_factory": _BoundedCursor}
        stack.push_async_callback(queue.pool.close)
        stack.push_async_callback(queue.disconnect)
        try:
            async with await psycopg.AsyncConnection.connect(url, cursor_factory=_BoundedCursor) as connection:
                # It covers saq's tables too, which a second process would otherwise use before they are made.
                await connection.execute("SELECT pg_advisory_xact_lock(hashtext('entomb'))")
                await _migrate(connection)
                await queue.connect()
        except psycopg.Error as error:
            raise EntombError("database_failed", f"cannot use the database: {error}") from None
        try:
            yield queue
        finally:
            if not owner.is_this_process:
                stack.pop_all()  # Closing the connections would end the parent's sessions.


async def _migrate(connection: psycopg.AsyncConnection) -> None:
    await connection.execute("CREATE TABLE IF NOT EXISTS entomb_settings (name text PRIMARY KEY, value text NOT NULL)")
    found = await (await connection.execute("SELECT value FROM entomb_settings WHERE name = 'version'")).fetchone()
    version = int(found[0]) if found else 0
    if version > len(_MIGRATIONS):
        raise EntombError("database_failed", f"the database has schema version {version}, from a newer Entomb; upgrade")
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        await connection.execute(script)
        await connection.execute(
            "INSERT INTO entomb_settings VALUES ('version', %(n)s) ON CONFLICT (name) DO UPDATE SET value = %(n)s",
            {"n": str(number)},
        )

"""The record of each job. It goes from queued to running to done, each step in one conditional statement.

saq only tells a worker which record to look at, and may do so any number of times.
"""

import asyncio
import hmac
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, LiteralString

from saq import Status
from saq.queue.postgres import PostgresQueue

from .._errors import EntombError
from .._job import State
from .._json import Document, encode
from .._result import Result, in_state, without_a_job
from .._result_types import Artifact, ArtifactState, Verdict

FUNCTION = "entomb"
_KEY_LIFE = 30 * 86400  # Seconds beyond the files' own.


@dataclass(frozen=True)
class Record:
    number: int
    principal: str | None
    key: str
    digest: str
    labels: dict[str, str]
    state: State
    result: Result | None
    overdue: bool  # Running past its lease, or queued for so long that saq must know of it.

    def ending(self, verdict: Verdict, error: EntombError | None = None) -> Result:
        return without_a_job({"labels": self.labels}, verdict, error)


class Claims:
    def __init__(self, queue: PostgresQueue) -> None:
        self._queue = queue

    async def submit(self, request: Document) -> Record:
        """Records the request, or finds the one that has its key, and has saq deliver it unless it is claimed."""
        principal, key, body = request.get("principal") or "", request["key"], encode(request)
        for name, text in (("key", key), ("principal", principal)):
            if "\0" in text or len(text.encode()) > 1024:
                raise EntombError("invalid_request", f"{name}: contains a NUL byte, or is longer than 1024 bytes")
        # Keyed, so that the digest in a result lets nobody guess an env value.
        [(secret,)] = await self._rows("SELECT value FROM entomb_settings WHERE name = 'digest_secret'")
        digest = "sha256:" + hmac.digest(secret.encode(), json.dumps(request, sort_keys=True).encode(), "sha256").hex()
        await self._rows(
            "INSERT INTO entomb_jobs (queue, principal, key, digest, request, labels) VALUES (%s, %s, %s, %s, %s, %s)"
            " ON CONFLICT DO NOTHING",
            *(self._queue.name, principal, key, digest, body, encode(request.get("labels") or {})),
        )
        record = await self.find(principal, key)
        if record.digest != digest:
            raise EntombError("key_conflict", f"key: {key!r} names a job whose request was different; use a new key")
        if record.state == "queued":
            # The request stays out of saq, which logs a job's arguments. The retries are for deliveries that end
            # before the claim.
            await self._queue.enqueue(
                FUNCTION,
                key=_saq_key(record),
                kwargs={"number": record.number},
                timeout=0,
                heartbeat=60,
                retries=20,
                retry_delay=1,
                retry_backoff=60,
            )
        return record

    async def find(self, principal: str | None, key: str) -> Record:
        return await self._select("principal = %s AND key = %s", principal or "", key)

    async def get(self, number: int) -> Record:
        return await self._select("number = %s", number)

    async def review(self, record: Record) -> Record:
        """Settles a job that nobody is going to."""
        ending = None
        if record.state == "running" and record.overdue:
            reason = "its worker fell silent before the job had a result; it is not run again"
            ending = record.ending("lost", EntombError("worker_lost", reason))
        elif record.state == "queued":
            delivery = await self._queue.job(_saq_key(record))
            status = delivery.status if delivery else None
            if status == Status.ABORTED:
                ending = record.ending("cancelled")
            elif status == Status.FAILED or (status is None and record.overdue):
                reason = "saq gave it to no worker that could run it"
                ending = record.ending("refused", EntombError("undelivered", reason))
        if ending is None:
            return record
        await self.settle(record, ending, if_overdue=record.state == "running")
        return await self.get(record.number)

    async def wait(self, record: Record, meanwhile: Callable[[], Awaitable[None]] | None = None) -> Result:
        pause = 0.01
        while not (result := (await self.review(record)).result):
            if meanwhile:
                await meanwhile()
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1)
            record = await self.get(record.number)
        return result

    async def claim(self, record: Record, worker: str, lease: float) -> Document | None:
        """The request, for the one caller that may run it. It may hold secrets, so it leaves the database here."""
        rows = await self._rows(
            "UPDATE entomb_jobs SET state = 'running', request = NULL, worker = %s,"
            " lease_until = now() + %s * interval '1 second'"
            " FROM (SELECT number, request FROM entomb_jobs WHERE number = %s AND state = 'queued' FOR UPDATE) AS was"
            " WHERE entomb_jobs.number = was.number RETURNING was.request",
            *(worker, lease, record.number),
        )
        return dict(json.loads(rows[0][0])) if rows else None

    async def release(self, record: Record, request: Document) -> bool:
        """Gives up a claim under which nothing has run. False if the job was settled or cancelled meanwhile."""
        return bool(
            await self._rows(
                "UPDATE entomb_jobs SET state = 'queued', request = %s"
                " WHERE number = %s AND state = 'running' AND NOT cancel RETURNING 1",
                *(encode(request), record.number),
            )
        )

    async def renew(self, record: Record, lease: float) -> bool:
        """Whether the job is still wanted."""
        rows = await self._rows(
            "UPDATE entomb_jobs SET lease_until = now() + %s * interval '1 second'"
            " WHERE number = %s AND state = 'running' RETURNING cancel",
            *(lease, record.number),
        )
        return rows == [(False,)]

    async def cancel(self, record: Record) -> None:
        await self._rows("UPDATE entomb_jobs SET cancel = true WHERE number = %s AND state != 'done'", record.number)
        await self.settle(replace(record, state="queued"), record.ending("cancelled"))

    async def settle(self, record: Record, result: Result, *, if_overdue: bool = False) -> None:
        """Does nothing unless the job is still in `record.state`, so the first result wins."""
        result = replace(result, key=record.key, principal=record.principal, request_digest=record.digest)
        await self._rows(
            "UPDATE entomb_jobs SET state = 'done', request = NULL, result = %s, ended = now()"
            " WHERE number = %s AND state = %s AND (NOT %s OR lease_until < now())",
            *(json.dumps(result.to_json()).encode(), record.number, record.state, if_overdue),
        )

    async def put_piece(self, record: Record, artifact: Artifact, start: int, data: bytes) -> None:
        await self._rows(
            "INSERT INTO entomb_files VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING",
            *(record.number, artifact.id, start, data),
        )

    async def get_piece(self, artifact: Artifact, start: int) -> bytes:
        rows = await self._rows(
            "SELECT data FROM entomb_files JOIN entomb_jobs ON job = number"
            " WHERE artifact = %s AND start = %s AND queue = %s AND principal = %s",
            *(artifact.id, start, self._queue.name, artifact.principal or ""),
        )
        if not rows:
            raise EntombError("not_found", f"{artifact.path!r} was discarded, or is no longer kept")
        return bytes(rows[0][0])

    async def mark_files(self, record: Record, state: ArtifactState) -> None:
        await self._rows(
            "WITH deleted AS (DELETE FROM entomb_files WHERE job = %s AND %s)"
            " UPDATE entomb_jobs SET files = %s WHERE number = %s AND files != 'discarded'",
            *(record.number, state == "discarded", state, record.number),
        )

    async def tidy(self, retention: float) -> None:
        """Settles what no client asks about, and deletes what is old."""
        for (number,) in await self._rows(
            "SELECT number FROM entomb_jobs WHERE queue = %s AND ended IS NULL"
            " AND NOT EXISTS (SELECT FROM saq_jobs WHERE key = 'entomb:' || number AND status = 'queued')",
            self._queue.name,
        ):
            await self.review(await self.get(number))
        await self._rows(
            "DELETE FROM entomb_files USING entomb_jobs"
            " WHERE job = number AND queue = %s AND ended < now() - %s * interval '1 second'",
            *(self._queue.name, retention),
        )
        await self._rows(
            "DELETE FROM entomb_jobs WHERE queue = %s AND ended < now() - %s * interval '1 second'",
            *(self._queue.name, retention + _KEY_LIFE),
        )

    async def _select(self, condition: LiteralString, *values: object) -> Record:
        rows = await self._rows(
            "SELECT number, principal, key, digest, labels, state, result, files,"
            " CASE state WHEN 'running' THEN lease_until ELSE submitted + interval '1 minute' END < now()"
            " FROM entomb_jobs WHERE queue = %s AND " + condition,
            *(self._queue.name, *values),
        )
        if not rows:
            raise EntombError("not_found", f"there is no job {values[-1]!r}")
        number, principal, key, digest, labels, state, text, files, overdue = rows[0]
        result = in_state(Result.from_json(json.loads(text)), files) if text else None
        return Record(number, principal or None, key, digest, json.loads(labels), state, result, overdue)

    async def _rows(self, statement: LiteralString, *values: object) -> list[Any]:
        async with self._queue.pool.connection() as connection:
            cursor = await connection.execute(statement, values)
            return await cursor.fetchall() if cursor.description else []


def _saq_key(record: Record) -> str:
    return f"entomb:{record.number}"

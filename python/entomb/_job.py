from dataclasses import dataclass
from typing import Literal

from ._errors import EntombError
from ._json import Document
from ._result import Result

State = Literal["queued", "running", "open", "done", "expired"]


@dataclass(frozen=True, slots=True)
class Job:
    """Names a job, by `id` or by `key`. One that `launch` or `observe` gave also has its state at that moment."""

    id: str | None = None
    key: str | None = None
    principal: str | None = None
    state: State | None = None
    result: Result | None = None


JobLike = Job | Result | str


def as_job(job: JobLike) -> Job:
    if isinstance(job, Result):
        return Job(job.id, job.key, job.principal, "done", job)
    return Job(job) if isinstance(job, str) else job


def result_of(job: Job) -> Result:
    if job.result is None:
        raise EntombError("not_found", f"the job is {job.state}, and has no files")
    return job.result


def address_of(job: JobLike) -> Document:
    job = as_job(job)
    return {"as": job.principal} | ({"id": job.id} if job.id else {"key": job.key})


def read_job(document: Document) -> Job:
    result = Result.from_json(document) if "stdout" in document else None
    return Job(document["id"], document["key"], document["principal"], document["state"], result)

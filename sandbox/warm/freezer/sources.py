"""Turns the paths that the interpreter has used into what each job's start must compare."""

import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from failures import ColdError
from observer import Observer

TOOLS = Path(__file__).parent.parent
PLACES = ("/workspace", "/tmp", "/home/job", "/dev/shm")
SECOND_NS = 10**9
# By this file, a second copy of LLVM's OpenMP in the process would notice the first. It is made again after a fork.
OPENMP_MARK = "/dev/shm/__KMP_REGISTERED_LIB_"


class Sources(NamedTuple):
    files: list[str]  # If one has changed, the template is outdated.
    missing: list[str]  # A job could bring these.


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def is_jobs_own(path: str) -> bool:
    """Whether an existing path is new in each job, and open to its inputs. The top of an overlay is."""
    is_overlay = os.path.ismount(path) and not os.statvfs(path).f_flag & os.ST_RDONLY and path != "/"
    if os.stat(TOOLS).st_dev != os.stat("/").st_dev:
        return is_overlay or os.stat(path).st_dev == os.stat(TOOLS).st_dev
    # With real users, these are on the root's own file system.
    return is_overlay or any(is_within(os.path.realpath(path), os.path.realpath(place)) for place in PLACES)


@functools.cache
def is_in_every_job(path: str) -> bool:
    """Whether it exists, and has the same times in each job. The root's own folders and settings are made anew."""
    if not os.path.exists(path) or is_jobs_own(path):
        return False
    status, root = os.stat(path), os.stat("/")
    is_setting = is_within(os.path.realpath(path), "/etc")
    may_be_made = is_setting or (status.st_dev == root.st_dev and stat.S_ISDIR(status.st_mode))
    return not may_be_made or status.st_ctime_ns < root.st_ctime_ns - SECOND_NS


def of_interest(paths: "set[str] | dict[str, None]") -> Iterator[str]:
    for path in paths:
        plain = os.path.normpath(path)
        is_kernels = any(is_within(plain, top) for top in ("/proc", "/sys", "/dev")) and not is_within(
            plain, "/dev/shm"
        )
        if not is_kernels and not is_within(plain, str(TOOLS)):
            yield path


def check_unseen(observer: Observer, unseen: list[str]) -> None:
    """`unseen` are the places of a job's caches, and of whatever else the template has not got."""
    if not unseen:
        return
    paths = {os.path.realpath(path) for path in of_interest(observer.looked_at)}
    missing = [path for path in paths if not os.path.exists(path)]
    for target in unseen:
        if (
            any(is_within(path, target) for path in paths)
            or any(is_within(target, path) for path in missing)
            or (not os.path.exists(target) and nearest_existing(target) in observer.listed)
        ):
            raise ColdError(f"the imports look into {target}, which only the job has")


def find_sources(observer: Observer, search_path: list[str]) -> Sources:
    """The hook looks into the job's own folders on `search_path`, since only some names matter there."""
    for path in of_interest(observer.written):
        if path.startswith(OPENMP_MARK):
            continue
        if os.path.exists(path) and not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise ColdError(f"importing the modules writes {path}")

    searched = {os.path.realpath(entry) for entry in search_path}
    sources = Sources([], [])
    for folder in of_interest(observer.listed):
        if is_in_every_job(folder):
            sources.files.append(folder)
        elif os.path.exists(folder) and is_jobs_own(folder) and folder not in searched:
            raise ColdError(f"importing the modules lists {folder}, where a job has its own files")

    for path in of_interest(observer.looked_at):
        found = nearest_existing(path)
        if found == path:
            if not os.path.isdir(path) and is_in_every_job(path):
                sources.files.append(path)
        elif is_in_every_job(found):
            sources.files.append(found)  # Many paths are missing from one folder.
        elif not is_jobs_own(found):
            sources.files.append(path)
        elif not any(is_within(entry, os.path.realpath(path)) for entry in searched):
            sources.missing.append(path)
    return sources

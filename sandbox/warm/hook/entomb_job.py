"""What a thawed interpreter does to become one job's."""

import os
import site
import sys

from entomb_program import Program

# As in ../thaw/plan.hpp and sandbox/wire/warm.hpp.
NOTE_FD = 4
FAILED, SHADOWED = 4, 5

HOOK = os.path.dirname(__file__)
MODULE_SUFFIXES = ("", ".py", ".pyc", ".so")


def is_jobs_own(folder: str) -> bool:
    """Whether a job's inputs could fill it."""
    while not os.path.exists(folder):
        folder = os.path.dirname(os.path.abspath(folder))
    return os.stat(folder).st_dev == os.stat(HOOK).st_dev


def reopen_stdin() -> None:
    """The old objects remember whether the template's stdin could seek."""
    buffer = open(0, "rb", closefd=False)  # noqa: SIM115
    buffer.raw.name = "<stdin>"  # type: ignore[attr-defined]
    text = sys.__stdin__
    assert text is not None
    type(text).__init__(text, buffer, text.encoding, text.errors, "\n", text.line_buffering, text.write_through)


def renew_identity() -> None:
    """The fork's own handlers have already reseeded `random`."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)
    if "multiprocessing" in sys.modules:
        sys.modules["multiprocessing"].current_process().authkey = os.urandom(32)
    if "threading" in sys.modules:
        sys.modules["threading"].main_thread()._set_native_id()


class JobStart:
    def __init__(self, word_count: int) -> None:
        """`word_count` is that of the interpreter and its options."""
        self._word_count = word_count
        self._program = Program()
        self._executable = os.readlink("/proc/self/exe")

    def note_modules(self) -> None:
        loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__", *sys.builtin_module_names}
        self._names = loaded | {"sitecustomize"}
        self._own_folders = [folder for folder in sys.path if is_jobs_own(folder)]
        self._shared_folders = set(sys.path) - set(self._own_folders)
        for folder in self._own_folders:
            sys.path_importer_cache.pop(folder, None)
        user_site = site.getusersitepackages()
        self._new_user_site = user_site if site.ENABLE_USER_SITE and user_site not in sys.path else ""

    def take_over(self) -> None:
        with open("/proc/self/cmdline", "rb", buffering=0) as file:
            argv = file.readall().split(b"\0")[:-1]
        try:
            words = argv[self._word_count :]
            if self._is_shadowed(os.fsdecode(words[0])):
                self._start_cold(argv, SHADOWED)
            self._program.replace(words)
            if hasattr(sys, "orig_argv"):
                sys.orig_argv[:] = map(os.fsdecode, argv)
            reopen_stdin()
            renew_identity()
        except Exception:
            self._start_cold(argv, FAILED)
        os.close(NOTE_FD)

    def _is_shadowed(self, program: str) -> bool:
        """Whether a cold start could take one of the loaded modules from the job's own files."""
        if self._new_user_site and os.path.isdir(self._new_user_site):
            return True
        if program in ("-c", "-m"):
            first = os.getcwd()
        else:
            first = program if os.path.isdir(program) else os.path.dirname(os.path.realpath(program))
        for folder in {first, *self._own_folders} - self._shared_folders:
            for entry in os.listdir(folder) if os.path.isdir(folder) else ():
                if entry.partition(".")[0] in self._names and os.path.splitext(entry)[1] in MODULE_SUFFIXES:
                    return True
        return False

    def _start_cold(self, argv: list[bytes], reason: int) -> None:
        os.write(NOTE_FD, reason.to_bytes(8, "little"))
        with open("/proc/self/environ", "rb") as file:
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")[:-1]]
        os.execve(self._executable, argv, {name: value for name, _, value in pairs})

"""The ptrace calls that freezing needs, on x86-64."""

import contextlib
import ctypes
import os
import signal
import struct
from pathlib import Path

CONT, SINGLESTEP, GETREGS, SETREGS, GETFPREGS, SYSCALL = 7, 9, 12, 13, 14, 24
SETOPTIONS, GETEVENTMSG, SEIZE, GETSIGMASK, GET_RSEQ_CONFIGURATION = 0x4200, 0x4201, 0x4206, 0x420A, 0x420F
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXIT, EVENT_SECCOMP, EVENT_STOP = 1, 2, 3, 6, 7, 128
EVENTS_OF_BIRTH = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE)
OPTION_MARK_SYSCALLS, SYSCALL_STOP = 1, signal.SIGTRAP | 0x80
OPTIONS = OPTION_MARK_SYSCALLS | sum(1 << event for event in (*EVENTS_OF_BIRTH, EVENT_SECCOMP))
WAIT_FOR_ANY = 0x40000000
SYSCALL_INSTRUCTION_SIZE = 2
LONGEST_PATH = 4096

# The members of user_regs_struct.
REGISTERS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"),
    *("orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs"),
)
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
REGISTER_LAYOUT = struct.Struct(f"{len(REGISTERS)}Q")

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Tracee:
    """A thread. All but `seize` and `await_stop` need it to be stopped."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._memory: int | None = None

    def __del__(self) -> None:
        if self._memory is not None:
            os.close(self._memory)

    def seize(self) -> None:
        """Its threads and processes will be traced too."""
        self._request(SEIZE, 0, OPTIONS)

    def stop_before_end(self) -> None:
        self._request(SETOPTIONS, 0, OPTIONS | 1 << EVENT_EXIT)

    def resume(self, passed_signal: int = 0, *, stop_at_calls: bool = False) -> None:
        self._request(SYSCALL if stop_at_calls else CONT, 0, passed_signal)

    def await_stop(self) -> int:
        status = os.waitpid(self.pid, WAIT_FOR_ANY)[1]
        if not os.WIFSTOPPED(status):
            raise OSError("the interpreter has died")
        return status

    def step(self) -> int:
        """Returns the signal that it then stops with. Any other than SIGTRAP has come before the instruction."""
        self._request(SINGLESTEP, 0, 0)
        return os.WSTOPSIG(self.await_stop())

    def newborn(self) -> int:
        """The thread or process whose birth it is stopped at."""
        return int.from_bytes(self._fetch(GETEVENTMSG, 8), "little")

    def is_thread_of(self, process: int) -> bool:
        return self.pid == process or os.path.exists(f"/proc/{process}/task/{self.pid}")

    def path_of(self, fd: "int | None") -> str:
        """None stands for the current folder. The path is empty if the fd is not open."""
        with contextlib.suppress(FileNotFoundError):
            return os.readlink(f"/proc/{self.pid}/cwd" if fd is None else f"/proc/{self.pid}/fd/{fd}")
        return ""

    def stat(self) -> list[str]:
        """The fields of /proc/PID/stat from the third on, as proc(5) numbers them."""
        return ["", "", "", *Path(f"/proc/{self.pid}/stat").read_text("latin-1").rpartition(")")[2].split()]

    def open_paths(self) -> list[str]:
        return [self.path_of(int(fd)) for fd in os.listdir(f"/proc/{self.pid}/fd")]

    def read(self, address: int, size: int) -> bytes:
        content = os.pread(self._open_memory(), size, address)
        if len(content) != size:
            raise OSError(f"cannot read the memory at {address + len(content):#x}")
        return content

    def read_path(self, address: int) -> str:
        """It is empty if the address is bad."""
        with contextlib.suppress(OSError, OverflowError):
            return os.fsdecode(os.pread(self._open_memory(), LONGEST_PATH, address).partition(b"\0")[0])
        return ""

    def write(self, address: int, content: bytes) -> None:
        os.pwrite(self._open_memory(), content, address)

    def present_call(self) -> tuple[int, list[int]]:
        """The number and the arguments of the system call that it is stopped in."""
        registers = self.registers()
        return registers["orig_rax"], [registers[name] for name in ARGUMENT_REGISTERS]

    def result(self) -> int:
        return ctypes.c_long(self.registers()["rax"]).value

    def answer_call(self, result: int) -> None:
        """Skips the system call that it is about to make."""
        self.set_registers(self.registers() | {"orig_rax": -1 % 2**64, "rax": result % 2**64})

    def registers(self) -> dict[str, int]:
        return dict(zip(REGISTERS, REGISTER_LAYOUT.unpack(self._fetch(GETREGS, REGISTER_LAYOUT.size))))

    def float_registers(self) -> bytes:
        return self._fetch(GETFPREGS, 512)

    def blocked_signals(self) -> int:
        return int.from_bytes(self._fetch(GETSIGMASK, 8), "little")

    def restartable_sequence(self) -> tuple[int, int, int]:
        """The address, size and signature that libc has registered. The address is 0 if it has not."""
        return struct.unpack_from("QII", self._fetch(GET_RSEQ_CONFIGURATION, 24))

    def call(self, number: int, *arguments: int) -> int:
        """Has the process make a system call, with the instruction that it forked by."""
        saved = self.registers()
        self.set_registers(
            saved
            | {"rax": number, "rip": saved["rip"] - SYSCALL_INSTRUCTION_SIZE}
            | dict(zip(ARGUMENT_REGISTERS, arguments))
        )
        if self.step() != signal.SIGTRAP:
            raise OSError("the fork got a signal")
        result = self.registers()["rax"]
        self.set_registers(saved)
        return result

    def set_registers(self, registers: dict[str, int]) -> None:
        self._request(SETREGS, 0, REGISTER_LAYOUT.pack(*registers.values()))

    def _open_memory(self) -> int:
        if self._memory is None:
            self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        return self._memory

    def _fetch(self, request: int, size: int) -> bytes:
        answer = ctypes.create_string_buffer(size)
        self._request(request, size, answer)
        return answer.raw

    def _request(self, request: int, address: int, data: object) -> None:
        if libc.ptrace(request, self.pid, address, data) < 0:
            error = ctypes.get_errno()
            raise OSError(error, f"cannot trace the interpreter: {os.strerror(error)}")

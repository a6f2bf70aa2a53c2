"""The ptrace calls that freezing needs, on x86-64."""

import ctypes
import os
import signal
import struct

SINGLESTEP, GETREGS, SETREGS, GETFPREGS, CONT = 9, 12, 13, 14, 7
GETEVENTMSG, SEIZE, GETSIGMASK, GET_RSEQ_CONFIGURATION = 0x4201, 0x4206, 0x420A, 0x420F
OPTION_TRACEFORK, EVENT_FORK = 2, 1
WAIT_FOR_ANY = 0x40000000
SYSCALL_INSTRUCTION_SIZE = 2

# The members of user_regs_struct.
REGISTERS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"),
    *("orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs"),
)
REGISTER_LAYOUT = struct.Struct(f"{len(REGISTERS)}Q")

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Tracee:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    @classmethod
    def seize(cls, pid: int) -> "Tracee":
        tracee = cls(pid)
        tracee._request(SEIZE, 0, OPTION_TRACEFORK)
        return tracee

    def await_fork(self) -> "Tracee":
        """Returns the child, which is stopped before its first instruction."""
        while (status := self._await_stop()) >> 16 != EVENT_FORK:
            self._request(CONT, 0, os.WSTOPSIG(status))
        child = Tracee(struct.unpack("Q", self._fetch(GETEVENTMSG, 8))[0])
        child._await_stop()
        return child

    def read(self, address: int, size: int) -> bytes:
        content = os.pread(self._memory, size, address)
        if len(content) != size:
            raise OSError(f"cannot read the memory at {address + len(content):#x}")
        return content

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
        self._set_registers(
            saved
            | {"rax": number, "rip": saved["rip"] - SYSCALL_INSTRUCTION_SIZE}
            | dict(zip(("rdi", "rsi", "rdx", "r10"), arguments))
        )
        self._request(SINGLESTEP, 0, 0)
        if os.WSTOPSIG(self._await_stop()) != signal.SIGTRAP:
            raise OSError("the fork got a signal")
        result = self.registers()["rax"]
        self._set_registers(saved)
        return result

    def _set_registers(self, registers: dict[str, int]) -> None:
        self._request(SETREGS, 0, REGISTER_LAYOUT.pack(*registers.values()))

    def _await_stop(self) -> int:
        status = os.waitpid(self.pid, WAIT_FOR_ANY)[1]
        if not os.WIFSTOPPED(status):
            raise OSError("the interpreter has died")
        return status

    def _fetch(self, request: int, size: int) -> bytes:
        answer = ctypes.create_string_buffer(size)
        self._request(request, size, answer)
        return answer.raw

    def _request(self, request: int, address: int, data: object) -> None:
        if libc.ptrace(request, self.pid, address, data) < 0:
            raise OSError(f"cannot trace the interpreter: {os.strerror(ctypes.get_errno())}")

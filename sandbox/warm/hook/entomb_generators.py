"""Accounts for the entropy that the template has taken from the kernel, as ../freezer has seen it.

Each draw must be the seed of a generator that has given no number yet, which a job can then seed anew. Any other draw
may have left a value that all jobs would share, so they start cold. A library that is unknown here is thus only slow.
So is a module that seeds a shared generator, as with random.seed(1), which must not happen before a job imports it.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys

from entomb_recorder import attributes_of

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

PYTHON_SEED_SIZE = 2496
PROBE = "_get_default_tempdir"


class Generator:
    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def state(self) -> object:
        raise NotImplementedError

    def is_fresh_from(self, draw: bytes) -> bool:
        """Whether it is just as seeding it with the draw has left it."""
        return False

    def reseed(self) -> None:
        raise NotImplementedError


class PythonGenerator(Generator):
    def __init__(self, generator: Any) -> None:
        super().__init__(generator)
        self._base = sys.modules["_random"].Random

    def state(self) -> object:
        return self._base.getstate(self.generator)

    def is_fresh_from(self, draw: bytes) -> bool:
        if len(draw) != PYTHON_SEED_SIZE:
            return False
        twin = self._base(0)
        twin.seed(int.from_bytes(draw, "little"))
        return bool(twin.getstate() == self.state())

    def reseed(self) -> None:
        self._base.seed(self.generator)


class NumpyGenerator(Generator):
    """A BitGenerator, which is inside each Generator and RandomState."""

    def state(self) -> object:
        def plain(value: Any) -> object:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            return value.tolist() if hasattr(value, "tolist") else value

        return plain(self.generator.state)

    def is_fresh_from(self, draw: bytes) -> bool:
        seeds, entropy = self.generator._seed_seq, int.from_bytes(draw, "big")
        if type(getattr(seeds, "entropy", None)) is not int or seeds.entropy != entropy or seeds.n_children_spawned:
            return False
        return NumpyGenerator(type(self.generator)(type(seeds)(entropy))).state() == self.state()

    def reseed(self) -> None:
        seeds = self.generator._seed_seq
        seeds.__init__()  # In place, since `spawn` reads it, and it cannot be replaced.
        self.generator.state = type(self.generator)(seeds).state


class TorchGenerator(Generator):
    def state(self) -> object:
        return self.generator.get_state().tolist()

    def is_fresh_from(self, draw: bytes) -> bool:
        seed = int.from_bytes(draw, "little")
        if self.generator.initial_seed() != seed:
            return False
        return TorchGenerator(type(self.generator)().manual_seed(seed)).state() == self.state()

    def reseed(self) -> None:
        self.generator.seed()


class ProcessKey(Generator):
    """With it, the processes of multiprocessing know each other."""

    def state(self) -> object:
        return bytes(self.generator.authkey)

    def is_fresh_from(self, draw: bytes) -> bool:
        return self.state() == draw

    def reseed(self) -> None:
        self.generator.authkey = os.urandom(32)


def member(module: str, name: str) -> Any:
    return attributes_of(sys.modules.get(module)).get(name)


def find_generators() -> Iterator[Generator]:
    things = gc.get_objects()
    for kind, base in (
        (PythonGenerator, member("_random", "Random")),
        (NumpyGenerator, member("numpy.random", "BitGenerator")),
    ):
        if base is not None:
            subclasses = {subclass for subclass in set(map(type, things)) if type.__subclasscheck__(base, subclass)}
            yield from (kind(thing) for thing in things if type(thing) in subclasses)
    if member("torch", "default_generator") is not None:
        yield TorchGenerator(member("torch", "default_generator"))
    if member("multiprocessing.process", "_current_process") is not None:
        yield ProcessKey(member("multiprocessing.process", "_current_process"))


def state_of_libc() -> list[bytes]:
    """That of rand(), unless it is as a process starts with it."""
    libc, size = ctypes.CDLL(None), 128
    libc.initstate.restype = ctypes.c_void_p
    unseeded = ctypes.create_string_buffer(size)
    own = ctypes.c_void_p(libc.initstate(1, unseeded, size))
    state = ctypes.string_at(own, size)
    libc.setstate(own)
    return [] if state == unseeded.raw else [state]


class Entropy:
    def __init__(self, log: str) -> None:
        """The freezer adds a line to `log` for each draw."""
        self._log = open(log, "rb")  # noqa: SIM115
        self._unexplained: dict[bytes, str] = {}  # With the module that was being imported.
        self._draws: list[bytes] = []
        self._module = ""
        self._real_probe: Callable[[], object] | None = None
        self._fresh: list[Generator] = []

    def follow(self, module: str) -> None:
        """For whenever some of the module's code has run."""
        self._module = module
        self._read_log()
        if module == "tempfile" and self._real_probe is None and member("tempfile", PROBE) is not None:
            self._real_probe = member("tempfile", PROBE)
            setattr(sys.modules["tempfile"], PROBE, self._probe_folders)

    def _probe_folders(self) -> object:
        """It tries a file of a random name, and keeps neither."""
        assert self._real_probe is not None
        self._read_log()
        unexplained = dict(self._unexplained)
        folder = self._real_probe()
        self._read_log()
        self._unexplained = unexplained
        return folder

    def _read_log(self) -> None:
        for line in self._log.readlines():
            self._draws.append(bytes.fromhex(line.decode()))
            self._unexplained[self._draws[-1]] = self._module

    def _explain(self, generator: Generator) -> bytes | None:
        """Returns the draw that the generator is fresh from."""
        draw = next(filter(generator.is_fresh_from, self._draws), None)
        if draw is not None:
            self._unexplained.pop(draw, None)
            before = self._draws[max(self._draws.index(draw) - 1, 0)]
            if sys.version_info[:2] == (3, 10) and len(draw) == len(before) == PYTHON_SEED_SIZE:
                self._unexplained.pop(before, None)  # Its Random() seeds twice.
        return draw

    def settle(self) -> None:
        """For when the imports have ended, and their garbage is collected."""
        self._read_log()
        self._log.close()
        if self._real_probe is not None:
            setattr(sys.modules["tempfile"], PROBE, self._real_probe)
        used: list[bytes] = []
        seeded: list[Generator] = []
        for generator in find_generators():
            draw = self._explain(generator)
            if draw is None:
                seeded.append(generator)
                continue
            if draw in used:  # Two generators are to give the same numbers.
                self._unexplained[draw] = ""
            used.append(draw)
            self._fresh.append(generator)

        self.draw_count = len(self._draws)
        self.seeds = {int.from_bytes(draw, order) for draw in used for order in ("little", "big")}
        self.culprit = next((module or "a module" for module in self._unexplained.values()), None)
        # Those of generators that a module has seeded itself, whether with a constant or with the time.
        system = member("random", "SystemRandom")
        states = [each.state() for each in seeded if type(each.generator) is not system]
        self.own_states = sorted(map(repr, [*states, *state_of_libc()]))

    def renew(self) -> None:
        """For a job."""
        for generator in self._fresh:
            generator.reseed()

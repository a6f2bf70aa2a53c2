"""Keeps each preloaded module out of sight until the job imports it, or imports one that would."""

from __future__ import annotations

import _imp
import _warnings
import os
import sys
from os import _exit, write  # A program may take them away from os.

from entomb_changes import ValueChange, VariableChange
from entomb_contents import Patch
from entomb_loggers import LoggerChange
from entomb_recorder import attributes_of, bootstrap

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from typing import NoReturn

    from entomb_changes import Change
    from entomb_recorder import Recorder, Step
    from entomb_search import Search


TOO_LATE = (
    "entomb: {} is loaded already and cannot be imported again, but the job has changed what its import depends on;"
    " run this job without `warm`\n"
)


def is_native_library(module: object) -> bool:
    file = attributes_of(module).get("__file__")
    return isinstance(file, str) and file.endswith(".so") and "/lib-dynload/" not in file


def end_job(message: str) -> NoReturn:
    """An exception will not do, since the program could catch it and go on to give another answer than a cold one."""
    write(2, message.encode())
    _exit(125)


class Import:
    """All that importing one module would do now."""

    def __init__(self, name: str, steps: dict[str, list[Step]]) -> None:
        """`steps` are those of the modules that are not imported yet."""
        self.loads: list[str] = []  # In the order in which they would end, which is that of sys.modules.
        self.needs = {name}  # Those, and the imported modules that they ask for.
        self.variables: list[bytes] = []
        self.changes: list[Change] = []
        # Without recursion, since the program may have little room left for that.
        stack = [(name, iter(steps.get(name, ())))]
        while stack:
            for step in stack[-1][1]:
                if step in self.needs:
                    continue
                if isinstance(step, str):
                    self.needs.add(step)
                    if step in steps:
                        stack.append((step, iter(steps[step])))
                        break
                elif isinstance(step, bytes):
                    self.variables.append(step)
                else:
                    self.changes.append(step)
            else:
                self.loads.append(stack.pop()[0])


class HiddenModules:
    def __init__(self, recorder: Recorder, search: Search) -> None:
        self._search = search
        # A job copies each page on which it touches an object. So each name is one new string, beside the others.
        all_names = {step for steps in recorder.steps.values() for step in steps if isinstance(step, str)}
        names = {name: name for name in "\0".join({*all_names, *recorder.steps, *sys.modules}).split("\0")}
        self._modules = {names[name]: module for name, module in sys.modules.items() if name != "__main__"}
        # A second import would find these loaded, with whatever they took from the first.
        self.natives = {name for name, module in self._modules.items() if is_native_library(module)}
        self.natives |= recorder.native_readers & self._modules.keys()
        self.natives -= recorder.started_with
        self._outdated: set[str] = set()  # Those of them that an import has wanted in another state.
        self._watch = recorder.contents
        self._filters = list(_warnings.filters)
        self._finders = list(sys.meta_path)
        self._variables = dict(os.environb)
        self._steps = self._steps_worth_keeping(recorder, names)
        self._bindings = self._unbind_submodules(recorder.covered)
        for name in self._steps:
            sys.modules.pop(name, None)
        # Python takes a module's lock, and then looks into sys.modules once more. Unlike a finder, a function in this
        # place is on no list that a program reads, and in no traceback.
        self._real_lock = bootstrap._ModuleLockManager
        bootstrap._ModuleLockManager = self._lock
        self._watch.settle(recorder.words)

    def names(self) -> list[str]:
        return list(self._modules)

    def release(self) -> None:
        """For the teardown. A module that the job has not imported must keep none of the job's objects alive, as it
        could by holding a class of `typing`, which has a cache. So it is emptied, as Python empties the last ones."""
        bootstrap._ModuleLockManager = self._real_lock
        in_sight = set(map(id, sys.modules.values()))
        own_hook, sys.unraisablehook = sys.unraisablehook, id  # Its finalizers may complain.
        for name in self._steps:
            module = self._modules.get(name)
            attributes = attributes_of(module)
            if id(module) not in in_sight and str(attributes.get("__file__")).endswith(".py"):
                attributes.update(dict.fromkeys(attributes.keys() - {"__builtins__"}))
        sys.unraisablehook = own_hook
        self._watch.release()
        for holder in self._modules, self._steps, self._bindings:
            holder.clear()

    @staticmethod
    def _steps_worth_keeping(recorder: Recorder, names: dict[str, str]) -> dict[str, list[Step]]:
        # A variable that a module sets has no one value to compare with.
        needless: set[object] = {"__main__"}
        for steps in recorder.steps.values():
            needless.update(step.name for step in steps if isinstance(step, VariableChange))
        return {
            names[name]: [
                names[step] if isinstance(step, str) else step for step in dict.fromkeys(steps) if step not in needless
            ]
            for name, steps in recorder.steps.items()
            if name and name not in recorder.started_with
        }

    def _unbind_submodules(self, covered: dict[str, object]) -> dict[str, tuple[dict[str, object], str]]:
        """Takes from each package the submodules that it does not import itself. Returns where they belong."""
        bindings = {}
        brought_by: dict[str, set[str]] = {}
        for name in self._steps.keys() & self._modules.keys():
            package, _, member = name.rpartition(".")
            attributes = attributes_of(self._modules.get(package))
            if member not in attributes or attributes[member] is not self._modules[name]:
                continue
            if package not in brought_by:
                brought_by[package] = Import(package, self._steps).needs
            if name in brought_by[package]:
                continue
            bindings[name] = attributes, member
            if name in covered:
                attributes[member] = covered[name]
            else:
                del attributes[member]
        return bindings

    def _lock(self, name: str) -> object:
        if name in self._steps and name in self._modules:
            _imp.acquire_lock()
            try:
                self._reveal(name)
            finally:
                _imp.release_lock()
        return self._real_lock(name)

    def _reveal(self, name: str) -> None:
        """If the program has changed what the import depends on, it leaves the module to an ordinary import."""
        if name not in self._steps:
            return  # Another thread was first.
        planned = Import(name, self._steps)
        if not self._outdated.isdisjoint(planned.loads) or self._could_differ(planned):
            self._outdated.update(self._natives_tied_to(name, planned))
            if name in self._outdated and self._would_be_found_again(name):
                end_job(TOO_LATE.format(name))
            self._steps.pop(name, None)
            return
        for change in planned.changes:
            change.apply()
        for loaded in planned.loads:
            del self._steps[loaded]
            if loaded in self._bindings:
                attributes, member = self._bindings[loaded]
                attributes[member] = self._modules[loaded]
        new = [loaded for loaded in planned.loads if loaded in self._modules and loaded not in sys.modules]
        sys.modules.update({loaded: self._modules[loaded] for loaded in new})

    def _natives_tied_to(self, name: str, planned: Import) -> set[str]:
        """Those that cannot be kept if this module runs again. One of its own package would hold on to the old module.
        One of another package is judged at its own import, unless this module may have passed a variable on to it."""
        natives = self.natives.intersection(planned.loads)
        if self._variables_differ(planned):
            return natives
        return {native for native in natives if native.partition(".")[0] == name.partition(".")[0]}

    def _would_be_found_again(self, name: str) -> bool:
        package = name.rpartition(".")[0]
        # Python takes a submodule's lock before it imports the package.
        if package and package not in sys.modules and not self._would_be_found_again(package):
            return False
        package_path = attributes_of(sys.modules.get(package, self._modules.get(package))).get("__path__")
        spec = bootstrap._find_spec(name, package_path)
        return spec is not None and spec.origin == attributes_of(self._modules.get(name)).get("__file__")

    def _could_differ(self, planned: Import) -> bool:
        loads = set(planned.loads)
        others = [name for name in planned.needs - loads if sys.modules.get(name) is not self._modules.get(name)]
        return (
            any(self._is_replaced(name, loads) for name in [*others, *(sys.modules.keys() & loads)])
            or self._variables_differ(planned)
            or self._state_could_differ(planned)
            or self._search.could_differ(sys.path, loads)
            or (sys.meta_path != self._finders and self._finders_could_differ(planned.loads))
        )

    def _variables_differ(self, planned: Import) -> bool:
        return any(os.environb.get(name) != self._variables.get(name) for name in planned.variables)

    def _state_could_differ(self, planned: Import) -> bool:
        # Beside a native library, a second import is unsafe even for Python code, which may register things with it.
        # A job whose text sets an attribute has started cold, so any change is an installed module's.
        if self.natives:
            patches = [change for change in planned.changes if isinstance(change, Patch)]
            return (
                self._watch.misses_new_function(planned.loads)
                or self._watch.misses_new_data(planned.loads, {name.partition(".")[0] for name in self.natives})
                or any(patch.meets_rival() for patch in patches)
            )
        return (
            any(change.is_replaced() for change in planned.changes if isinstance(change, (ValueChange, LoggerChange)))
            or self._watch.misses_programs_change(planned.loads)
            or self._watch.has_other_patches(planned.loads, planned.changes)
            or (self._shows_more_warnings() and bool(self._watch.users("warn", planned.loads)))
        )

    def _shows_more_warnings(self) -> bool:
        filters = attributes_of(sys.modules.get("warnings")).get("filters", ())
        return any(rule[0] != "ignore" and rule not in self._filters for rule in filters)

    def _is_replaced(self, name: str, loads: set[str]) -> bool:
        """Whether it matters to an import of `loads` that sys.modules has another thing under this name."""
        own, present = self._modules.get(name), sys.modules.get(name)
        if own is None:
            return present is not None
        if present is None and name in sys.modules:
            return True  # The program has forbidden it.
        spec = attributes_of(own).get("__spec__")
        if "." not in name and (spec is None or (name in self.natives and spec.name != name)):
            return False  # Nothing imports it. Any module from Cython makes such ones, for example.
        # A native library cannot be imported again, so it keeps its own copy of a module that the program has renewed.
        is_renewed = present is None or attributes_of(present).get("__file__") == attributes_of(own).get("__file__")
        return not is_renewed or self.natives.isdisjoint(loads)

    def _finders_could_differ(self, names: list[str]) -> bool:
        if any(finder not in sys.meta_path for finder in self._finders):
            return True
        # One that comes after Python's own is asked only for what they do not find.
        last = max(map(sys.meta_path.index, self._finders))
        for index, finder in enumerate(sys.meta_path):
            if finder in self._finders:
                continue
            for name in names if index < last else [name for name in names if name not in self._modules]:
                package_path = attributes_of(self._modules.get(name.rpartition(".")[0])).get("__path__")
                try:
                    if finder.find_spec(name, package_path, None) is not None:
                        return True
                except Exception:
                    return True
        return False

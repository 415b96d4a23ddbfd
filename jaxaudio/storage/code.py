"""A digest of a user's own code, so that changed code is never given old results.

It describes the objects in memory, since a notebook has no file and an edited file may not have
been imported again. It follows them into all the user's other functions, classes and constants.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import pkgutil
import re
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxaudio.storage import files

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_ADDRESS = r" at 0x[0-9a-fA-F]+"
# What Python, dataclasses and Flax add to a class follows from the rest, or differs each time.
_GENERATED = (
    r"__(dict|weakref|doc|module|firstlineno|static_attributes|annotat\w+|dataclass\w+|slotnames"
    r"|hash|repr|eq|match_args|orig_bases|parameters|abstractmethods)__|_abc_impl"
)


def digest(name: str) -> str:
    """Returns a digest of what `module:attribute` names, or of nothing if it names nothing."""
    running = hashlib.sha256()
    with contextlib.suppress(ImportError, AttributeError, ValueError):  # Its user will say so.
        thing = pkgutil.resolve_name(name)
        _add(running, thing, package=re.split(r"[.:]", name)[0])
        module = sys.modules.get(name.partition(":")[0])
        if (file := getattr(module, "__file__", None)) and Path(file).is_file():
            running.update(files.digest(Path(file)).encode())
    return running.hexdigest()


def describe(thing: Any) -> str:
    """Returns a digest of an object that has no name, such as a lambda or an optimiser."""
    running = hashlib.sha256()
    _add(running, thing, package="__main__")
    return running.hexdigest()


def _add(running: Any, thing: Any, package: str) -> None:
    """Feeds an object's description to a running hash."""
    for part in _Describer(package).describe(thing):
        running.update(part if isinstance(part, bytes) else ascii(part).encode())


class _Describer:
    """Lists all that an object's behaviour rests on. Libraries other than `package` are named."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.seen: dict[int, tuple[int, Any]] = {}  # Holding each keeps its id from a new one.

    def describe(self, thing: Any) -> Iterator[Any]:
        if thing is None or isinstance(thing, str | bytes | int | float | complex):
            yield thing
        elif isinstance(thing, tuple):
            yield len(thing)
            for item in thing:
                yield from self.describe(item)
        elif id(thing) in self.seen:
            yield "again", self.seen[id(thing)][0]
        else:
            self.seen[id(thing)] = len(self.seen), thing
            yield from self.describe(self._parts(thing))

    def _parts(self, thing: Any) -> tuple[Any, ...]:
        if isinstance(thing, types.ModuleType):
            return (thing.__name__,)
        if isinstance(thing, Mapping):
            return tuple(thing.items())
        if isinstance(thing, list):
            return tuple(thing)
        if isinstance(thing, set | frozenset):
            return tuple(sorted(thing, key=repr))
        if isinstance(thing, type):
            return self._class_parts(thing)
        if isinstance(thing, types.CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, functools.partial):
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, types.MethodType):
            return thing.__func__, thing.__self__
        if isinstance(thing, property):
            return (thing.fget,)
        if isinstance(thing, types.FunctionType):
            return self._function_parts(thing)
        if hasattr(thing, "__wrapped__"):  # As by jit, or with rules of its own for gradients.
            rules = (item for item in getattr(thing, "__dict__", {}).values() if callable(item))
            return type(thing), thing.__wrapped__, *rules
        if isinstance(thing, functools.cached_property):
            return (thing.func,)
        if dataclasses.is_dataclass(thing):  # A Flax module has a serial number besides.
            return type(thing), *(getattr(thing, f.name, None) for f in dataclasses.fields(thing))
        with contextlib.suppress(Exception):  # Neither suits every object, and they fail any way.
            if hasattr(thing, "__array__"):
                return np.shape(thing), np.asarray(thing).tobytes()
            state = thing.__reduce_ex__(4)  # What pickling would keep of it.
            parts = [state] if isinstance(state, str) else state[1:]
            return type(thing), *(tuple(p) if isinstance(p, Iterator) else p for p in parts)
        return type(thing), re.sub(_ADDRESS, "", repr(thing))

    def _class_parts(self, kind: type) -> tuple[Any, ...]:
        if not self._is_own(kind.__module__):  # It may yet be made from one, as by `nn.remat`.
            return kind.__qualname__, *(own for own in kind.__mro__ if self._is_own(own.__module__))
        members = sorted(
            item for item in vars(kind).items() if not re.fullmatch(_GENERATED, item[0])
        )
        return kind.__qualname__, kind.__bases__, *members

    def _function_parts(self, function: types.FunctionType) -> tuple[Any, ...]:
        enclosed = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # A variable that was never set.
                enclosed.append(cell.cell_contents)
        if not self._is_own(function.__globals__.get("__name__", "")):
            # It may wrap a function of the user's, or hold their numbers as an initialiser does.
            plain = (types.FunctionType, functools.partial, str, int, float, tuple)
            return function.__qualname__, *(item for item in enclosed if isinstance(item, plain))
        steps = [*_instructions(function.__code__)]
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        scopes = [function.__globals__]
        for step in steps:
            if step.opname == "IMPORT_NAME" and step.argval:
                with contextlib.suppress(ImportError):
                    scopes.append({step.argval: importlib.import_module(step.argval)})
                    names.append(step.argval)
        used = []
        for scope in scopes:  # It grows by each of the user's modules that is used.
            for value in (scope[name] for name in names if name in scope):
                used.append(value)
                is_own_module = isinstance(value, types.ModuleType) and self._is_own(value.__name__)
                if is_own_module and not any(vars(value) is known for known in scopes):
                    scopes.append(vars(value))
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, *defaults, vars(function), *enclosed, *used

    def _is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package == self.package:
            return True
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        is_installed = file.startswith(_LIBRARIES) or "-packages" in file
        return not (is_installed or package in {"jaxaudio", *sys.stdlib_module_names})


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)

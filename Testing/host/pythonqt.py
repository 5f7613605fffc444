"""Slicer's `qt` as a strict proxy over PySide6: what would crash on PythonQt fails here too.

A Q_PROPERTY is a value and all else a method; there are no keyword arguments, new attributes or
subclasses; signals connect by signature; enums are ints; an exception in a slot is only printed.
"""

from __future__ import annotations

import enum
import inspect
import traceback
import types
from collections.abc import Callable
from typing import Any

import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

slot_errors: list[BaseException] = []
"""Kept so that a test, or the host's exit code, can tell that a slot failed."""

_QT6_ONLY = {
    "checkStateChanged",
    "setRowVisible",
    "QKeyCombination",
    "globalPosition",
    "Signal",
    "Slot",
}


class _Int(int):
    """An enum's value, which remembers the member that PySide wants back."""

    member: Any

    def __or__(self, other: Any) -> Any:
        return wrap(self.member | other.member)


def wrap(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        number = _Int(value.value)
        number.member = value
        return number
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, type):
        return _Class(value)
    return _Object(value) if isinstance(value, shiboken6.Shiboken.Object) else value


def unwrap(value: Any) -> Any:
    if isinstance(value, _Int):
        return value.member
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    return value._native if isinstance(value, _Object | _Class) else value


def _member(owner: Any, name: str) -> Any:
    if name in _QT6_ONLY:
        raise AttributeError(f"{name} is not in Slicer's Qt 5")
    found = getattr(owner, name)
    if isinstance(found, QtCore.SignalInstance):
        raise AttributeError(f"connect to {name} by its signature")
    if isinstance(found, type | enum.Enum) or not callable(found):
        return wrap(found)
    return lambda *arguments: wrap(found(*map(unwrap, arguments)))


class _Class:
    def __init__(self, native: type) -> None:
        if not isinstance(native, type):
            raise TypeError("don't subclass Qt classes in a Slicer module")
        self._native = native

    def __call__(self, *arguments: Any) -> Any:
        return wrap(self._native(*map(unwrap, arguments)))

    def __getattr__(self, name: str) -> Any:
        found = _member(self._native, name)
        if name.startswith(("getOpenFile", "getSaveFile")):  # PySide adds the chosen filter
            return lambda *arguments: found(*arguments)[0]
        return found


class _Object:
    _native: Any

    def __init__(self, native: Any) -> None:
        object.__setattr__(self, "_native", native)

    def __eq__(self, other: object) -> bool:
        return bool(self._native == unwrap(other))

    def __hash__(self) -> int:
        return id(self._native)

    def _property(self, name: str) -> Any:
        if not isinstance(self._native, QtCore.QObject):
            return None
        meta = self._native.metaObject()
        index = meta.indexOfProperty(name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name: str) -> Any:
        if self._property(name):
            return wrap(self._native.property(name))
        return _member(self._native, name)

    def __setattr__(self, name: str, value: Any) -> None:
        found = self._property(name)
        if found is None or not found.isWritable():
            raise AttributeError(f"{type(self._native).__name__} has no writable property '{name}'")
        setter = getattr(self._native, f"set{name[0].upper()}{name[1:]}", None)
        if setter:
            setter(unwrap(value))
        elif not found.write(self._native, unwrap(value)):
            raise TypeError(f"{value!r} doesn't suit the property '{name}'")

    def connect(self, signature: str, slot: Callable[..., Any]) -> bool:
        name, _, listed = signature.removesuffix(")").partition("(")
        if name in _QT6_ONLY or (
            self._native.metaObject().indexOfSignal(signature) < 0
            and signature not in getattr(self._native, "SIGNATURES", ())
        ):
            raise ValueError(f"{type(self._native).__name__} has no signal {signature}")
        # PythonQt passes the signature's arguments, less those that the slot has no room for.
        count = len(listed.split(",")) if listed else 0
        parameters = inspect.signature(slot).parameters.values()
        if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
            count = min(count, sum(p.kind is not p.KEYWORD_ONLY for p in parameters))

        def call(*arguments: Any) -> None:
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception as error:
                slot_errors.append(error)
                traceback.print_exc()

        # PySide picks among a signal's overloads by the number of arguments that the slot takes.
        takers = [lambda: call(), lambda a: call(a), lambda a, b: call(a, b)]
        getattr(self._native, name).connect(takers[count] if count < 3 else call)
        return True


def qt_module() -> types.ModuleType:
    def find(name: str) -> Any:
        homes = [
            home for home in (QtWidgets, QtGui, QtCore) if name[0] == "Q" and hasattr(home, name)
        ]
        if not homes:
            raise AttributeError(f"module 'qt' has no attribute '{name}'")
        return _member(homes[0], name)

    module = types.ModuleType("qt")
    module.__getattr__ = find  # type: ignore[method-assign]
    return module

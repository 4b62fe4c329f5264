"""Typed records to and from JSON. They become dicts only in files and in the public interface."""

import types
import typing
from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar

Json = dict[str, Any]
Record = TypeVar("Record")


def optional() -> Any:
    """A field that `to_json` leaves out while it is None."""
    return field(default=None, metadata={"optional": True})


def inline() -> Any:
    """A field that holds a record, whose keys `to_json` puts among those of its owner."""
    return field(metadata={"inline": True})


def to_json(value: Any) -> Any:
    """As the public functions return it. Stored files use `asdict`, which writes every key."""
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if not is_dataclass(value):
        return value.value if isinstance(value, Enum) else value
    result: Json = {}
    for own in fields(value):
        item = to_json(getattr(value, own.name))
        if own.metadata.get("inline"):
            result |= item
        elif item is not None or not own.metadata.get("optional"):
            result[own.name] = item
    return result


def _as_type(hint: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _as_type(arguments[0], value)
    if origin in (list, tuple):
        return origin(_as_type(arguments[0], item) for item in value)
    if origin is dict:
        return {key: _as_type(arguments[1], item) for key, item in value.items()}
    if isinstance(hint, type) and issubclass(hint, Enum):
        return hint(value)
    return from_json(hint, value) if isinstance(hint, type) and is_dataclass(hint) else value


def from_json(record_type: type[Record], stored: Mapping[str, Any]) -> Record:
    hints = typing.get_type_hints(record_type)
    values = {
        own.name: _as_type(
            hints[own.name], stored if "inline" in own.metadata else stored[own.name]
        )
        for own in fields(typing.cast(Any, record_type))
        if own.name in stored or "inline" in own.metadata
    }
    return record_type(**values)

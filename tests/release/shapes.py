"""The fields that a command's JSON has, and their types, as facts of one line each."""

from collections.abc import Iterator
from typing import Any

TYPES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", int: "a number", float: "a number"}


def fields(value: Any, path: str) -> Iterator[str]:
    """A field that is null shows no type, so it may gain one later."""
    yield f"{path} is there"
    if value is not None:
        yield f"{path} is {TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, field in value.items():
            yield from fields(field, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")


def describe(outputs: dict[str, tuple[int, Any]]) -> set[str]:
    return {
        f"{command}: {fact}"
        for command, (code, output) in outputs.items()
        for fact in [f"exits with {code}", *fields(output, "output")]
    }

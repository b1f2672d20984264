"""Turns a validation failure into the key at fault and a sentence with the fix."""

import difflib
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError


def types_in(annotation: Any) -> Iterator[Any]:
    """An annotation and everything nested in it."""
    yield annotation
    for argument in get_args(annotation):
        yield from types_in(argument)


def table_of(annotation: Any) -> type[BaseModel] | None:
    """The model that a field holds, alone or in a list."""
    models = (t for t in types_in(annotation) if isinstance(t, type) and issubclass(t, BaseModel))
    return next(models, None)


def keys_of(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if table := table_of(field.annotation):
            yield from (f"{name}.{key}" for key in keys_of(table))


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """The dotted key and the problem, for the first fault."""
    # A misspelt key also shows as a missing one, and is the better thing to report.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = ".".join(map(str, fault["loc"]))
    wanted = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not key:  # a rule that spans the table's keys
        return key, wanted
    *parents, name = [part for part in fault["loc"] if isinstance(part, str)]
    table = model
    for parent in parents:
        if field := table.model_fields.get(parent):
            table = table_of(field.annotation) or table
    if fault["type"] == "extra_forbidden":
        return key, f"unknown key; {_suggestion(name, table, model)}"
    field = table.model_fields.get(name)
    meaning = f" ({' '.join(field.description.split())})" if field and field.description else ""
    if fault["type"] == "missing":
        return key, f"is missing; add it{meaning}"
    return key, f"{repr(fault['input'])[:60]} will not do: {wanted}{meaning}"


def _suggestion(name: str, table: type[BaseModel], model: type[BaseModel]) -> str:
    here = list(table.model_fields)
    close = (
        [key for key in here if key.startswith(f"{name}_")]
        or [key for key in keys_of(model) if key.endswith(f".{name}")]
        or difflib.get_close_matches(name, here, n=1)
    )
    if close:
        return f"did you mean {' or '.join(close)}?"
    return f"use {', '.join(here)}" if here else "remove it"

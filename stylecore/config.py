"""Typed, frozen settings, with mistakes reported in the user's terms."""

import typing
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from stylecore.errors import StylecoreError, unknown

SAY_HOW = ("checkpoint_every", "keep_checkpoints", "preview_every", "compile")
"""A run's settings that only say how the work is done, and how often files are written."""


class Config(BaseModel):
    """Base of every settings class: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name or ""].annotation is not bool:
            raise ValueError("this is not a setting that is true or false")
        return value

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            where = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                *parents, key = problem["loc"]
                raise unknown("key", str(key), _section(cls, parents).model_fields) from None
            if problem["type"] == "missing":
                raise StylecoreError(f"The key {where!r} is missing.") from None
            reason = problem["msg"].removeprefix("Value error, ")
            value = "" if "://" in repr(problem["input"]) else f" {problem['input']!r}"  # An address may be a secret.
            subject = f"Bad value{value} for {where!r}" if where else "Bad settings"
            raise StylecoreError(f"{subject}: {reason}.") from None


def _section(model: Any, path: Sequence[str | int]) -> Any:
    """The settings class found at `path` below `model`."""
    for part in path:
        if isinstance(part, str):
            annotation = model.model_fields[part].annotation
            model = next(iter(typing.get_args(annotation)), annotation)  # Inside a list or an optional.
    return model


def names(value: str | Sequence[str]) -> tuple[str, ...]:
    """A list of names, given as a sequence or as people type one: `a, b`."""
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(unicodedata.normalize("NFC", part.strip()) for part in parts if part.strip())

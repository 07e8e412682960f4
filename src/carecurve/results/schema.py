"""Typed parts of a result, and their conversion to and from the keys of the stored format."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

Count: TypeAlias = int | str
"""A count or, after small-count suppression, the text that replaces it."""


class Schema(BaseModel):
    """An immutable part of a result. A field that is never set is absent from the stored form."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _convert_values(cls, values: Any) -> Any:
        return convert_to_json_types(values) if isinstance(values, Mapping) else values


def map_stored_key(key: str) -> Any:
    """Return the annotation of a field whose stored `key` differs from its name."""
    return Field(validation_alias=key, serialization_alias=key)


def convert_to_json_types(value: Any, mapping_type: type = dict, sequence_type: type = list) -> Any:
    """Return a deep copy of `value` in JSON types, with None for NaN and infinity."""
    # Most values are scalars, and the checks of abstract and Pydantic classes are slow.
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Schema):
        value = value.model_dump(exclude_unset=True)
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return mapping_type(
            {
                str(key): convert_to_json_types(item, mapping_type, sequence_type)
                for key, item in value.items()
            }
        )
    if isinstance(value, list | tuple):
        return sequence_type(
            convert_to_json_types(item, mapping_type, sequence_type) for item in value
        )
    return None if isinstance(value, float) and not math.isfinite(value) else value

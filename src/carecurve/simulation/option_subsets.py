"""Reuse the fields of one options model in another."""

from typing import Any

from pydantic import create_model

from carecurve.core.options import Options


def get_field(model: type[Options], name: str) -> Any:
    """Return the default, constraints and help text of `name`, for reuse in another model."""
    return model.model_fields[name]


def select_fields(model: type[Options], *names: str) -> Any:
    """Return a base class that has only the fields `names` of `model`."""
    definitions: dict[str, Any] = {
        name: (model.model_fields[name].annotation, get_field(model, name)) for name in names
    }
    return create_model(f"{model.__name__}Subset", __base__=Options, **definitions)

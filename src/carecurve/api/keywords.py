"""Decorators that expose an options model as a function's keyword arguments."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import (
    Annotated,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    TypeVar,
    cast,
    get_args,
    get_origin,
)

from pydantic.fields import FieldInfo

from carecurve.core.options import describe_option
from carecurve.core.progress import show_progress_bar

P = ParamSpec("P")
DataT = TypeVar("DataT")
OptionsT = TypeVar("OptionsT")
ReturnT = TypeVar("ReturnT")

# The line of a docstring's Parameters section that is replaced by one entry for each option.
OPTIONS_PLACEHOLDER = "**options"
# Shown while no step with its own label is running.
PROGRESS_LABEL = "Computing"


def accept_keyword_options(
    model: Callable[P, OptionsT],
) -> Callable[[Callable[[DataT, OptionsT], ReturnT]], Callable[Concatenate[DataT, P], ReturnT]]:
    """Convert `function(data, options)` to `function(data, **options)`."""

    def decorate_function(
        function: Callable[[DataT, OptionsT], ReturnT],
    ) -> Callable[Concatenate[DataT, P], ReturnT]:
        def call_function(data: DataT, *args: P.args, **options: P.kwargs) -> ReturnT:
            with show_progress_bar(PROGRESS_LABEL):
                return function(data, model(*args, **options))

        _document_keywords(call_function, function, model)
        return cast("Callable[Concatenate[DataT, P], ReturnT]", call_function)

    return decorate_function


def accept_only_keyword_options(
    model: Callable[P, OptionsT], positional_names: tuple[str, ...] = ()
) -> Callable[[Callable[[OptionsT], ReturnT]], Callable[P, ReturnT]]:
    """Convert `function(options)` to `function(**options)`.

    `positional_names` are the model's required fields in order, if they may be passed by position.
    """

    def decorate_function(function: Callable[[OptionsT], ReturnT]) -> Callable[P, ReturnT]:
        def call_function(*args: P.args, **options: P.kwargs) -> ReturnT:
            named_args = dict(zip(positional_names, args))
            parsed = cast("Any", model)(*args[len(named_args) :], **named_args, **options)
            with show_progress_bar(PROGRESS_LABEL):
                return function(parsed)

        _document_keywords(call_function, function, model, positional_names)
        return call_function

    return decorate_function


def _document_keywords(
    wrapper: Any, function: Any, model: Any, positional_names: tuple[str, ...] = ()
) -> None:
    """Give `wrapper` a signature and a docstring that list every field of `model`."""
    functools.update_wrapper(wrapper, function)
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    keyword_parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD
            if name in positional_names
            else inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.is_required() else field.default,
        )
        for name, field in fields
    ]
    signature = inspect.signature(function)
    positional_parameters = list(signature.parameters.values())[:-1]
    wrapper.__signature__ = signature.replace(
        parameters=[*positional_parameters, *keyword_parameters]
    )
    entries = "\n".join(_format_parameter(name, field) for name, field in fields)
    wrapper.__doc__ = (inspect.getdoc(function) or "").replace(OPTIONS_PLACEHOLDER, entries)


def _format_parameter(name: str, field: FieldInfo) -> str:
    default = "" if field.is_required() else f", default {field.default!r}"
    # Descriptions also serve `--help`, where they refer to other options by flag.
    description = re.sub(
        r"--([a-z][a-z-]+)", lambda match: f"`{match[1].replace('-', '_')}`", describe_option(field)
    )
    heading = f"{name} : {_format_type(field.annotation)}{default}"
    return f"{heading}\n{textwrap.indent(textwrap.fill(description, 92), '    ')}"


def _format_type(annotation: Any) -> str:
    origin = get_origin(annotation)
    arguments = [argument for argument in get_args(annotation) if argument is not Ellipsis]
    if origin is None:
        return {"Any": "object", "NoneType": "None"}.get(annotation.__name__, annotation.__name__)
    if origin is Literal:
        return "str"
    if origin is Annotated:
        return _format_type(arguments[0])
    if origin.__name__ in ("Union", "UnionType"):
        return " or ".join(dict.fromkeys(map(_format_type, arguments)))
    return f"{origin.__name__.lower()} of {' to '.join(map(_format_type, arguments))}"

"""Turns settings into command-line options, so that none is declared twice."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from stream_ad.settings import GROUPS

Command = Callable[..., None]

_FLAGS = {"params": "--set"}
_REPEATABLE = {"params", "key", "values", "rates"}


def flag(setting: str) -> str:
    return _FLAGS.get(setting, "--" + setting.replace("_", "-"))


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command an option for each setting. Its `**flags` gets, as text, those that were typed."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def typed_only(**arguments: Any) -> None:
            for name in names:
                if arguments[name] is None:
                    del arguments[name]
                elif name in _REPEATABLE - {"params"}:
                    arguments[name] = ",".join(arguments[name])
            command(**arguments)

        *own, _ = inspect.signature(command).parameters.values()
        options = [
            _option(name, field, group.__doc__)
            for group in GROUPS
            for name, field in group.model_fields.items()
            if name in names
        ]
        typed_only.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        typed_only.__annotations__ = {p.name: p.annotation for p in (*own, *options)}
        return typed_only

    return decorate


def _option(name: str, field: Any, heading: str | None) -> inspect.Parameter:
    kind = bool if field.annotation is bool else list[str] if name in _REPEATABLE else str
    text = field.description.replace("`", "") + (f" Default: {field.default}." if field.default else "")
    option = typer.Option(flag(name), metavar=field.title or " ", help=text, rich_help_panel=heading)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

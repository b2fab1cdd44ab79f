"""Nested configs as flat options, named as on the command line: pipeline.model.sh-degree."""

import sys
from dataclasses import fields, is_dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeVar

Config = TypeVar("Config")


def option_name(name: str) -> str:
    """tyro takes hyphens and underscores alike."""
    return name.replace("_", "-")


def named_on_command_line() -> set[str]:
    """The options that this process was started with, without their leading hyphens."""
    return {option_name(word[2:].partition("=")[0]) for word in sys.argv[1:] if word.startswith("--")}


def members(config: Any) -> dict[str, Any] | None:
    """What a group of options holds, by field. None for a single option."""
    if is_dataclass(config) and not isinstance(config, type):
        return {field.name: getattr(config, field.name) for field in fields(config)}
    if isinstance(config, SimpleNamespace):
        return vars(config)
    is_group = isinstance(config, dict) and any(members(value) is not None for value in config.values())
    return config if is_group else None


def flattened(config: Any, prefix: str = "") -> dict[str, Any]:
    """Every option's value. Fields that start with an underscore name code, and are no options."""
    options: dict[str, Any] = {}
    for field, value in (members(config) or {}).items():
        name = prefix + option_name(field)
        if not field.startswith("_"):
            options |= {name: value} if members(value) is None else flattened(value, f"{name}.")
    return options


def with_values(config: Config, values: dict[str, Any], prefix: str = "") -> Config:
    """A copy with these options set. Names that it lacks are passed over."""
    changes = {}
    for field, value in (members(config) or {}).items():
        name = prefix + option_name(field)
        if name in values:
            changes[field] = values[name]
        elif members(value) is not None:
            changes[field] = with_values(value, values, f"{name}.")
    return config | changes if isinstance(config, dict) else replace(config, **changes)  # type: ignore[return-value,type-var]

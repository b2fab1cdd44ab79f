"""A vehicle's sensors, and their YAML file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.runtime import recipes
from hgs_nerfstudio.runtime.options import Config
from hgs_nerfstudio.sensors.camera import RigCamera
from hgs_nerfstudio.sensors.lidar import Lidar
from hgs_nerfstudio.sensors.mount import require

MOST_SENSORS = 64


@dataclass(frozen=True)
class Rig:
    cameras: Mapping[str, RigCamera] = field(default_factory=dict)
    """With none, it has the recording's own."""
    lidars: Mapping[str, Lidar] = field(default_factory=dict)
    offset: Offset = field(default_factory=Offset)
    """Moves them all."""

    def __post_init__(self) -> None:
        names = [*self.cameras, *self.lidars]
        for name in names:
            # Each becomes a folder.
            require(bool(re.fullmatch(r"[\w-]+", name)), f"the name {name!r} may have only letters, digits, - and _")
        require(len({name.lower() for name in names}) == len(names), "each has a name of its own")

    @staticmethod
    def read(name: str | Path) -> "Rig":
        """A file, or a preset's name."""
        fields = recipes.read_recipe(str(name), "rigs")
        cameras, lidars = _sensors(fields, "cameras", RigCamera(), name), _sensors(fields, "lidars", Lidar(), name)
        offset = recipes.with_options(Offset(), fields, str(name))
        try:
            return Rig(cameras, lidars, offset)
        except HgsError as error:
            raise HgsError(f"In {name}: {error}") from error


def _sensor(default: Config, fields: dict[str, Any], source: str) -> Config:
    options = dict(fields)
    if isinstance(options.get("mount"), dict):
        options |= {f"mount.{key}": value for key, value in options.pop("mount").items()}
    try:
        return recipes.with_options(default, options, "It")
    except HgsError as error:
        raise HgsError(f"In {source}: {error}") from error


def _sensors(fields: dict[str, Any], group: str, default: Config, file: str | Path) -> dict[str, Config]:
    """Takes the group out of the fields."""
    listed = fields.pop(group, None) or {}
    if not isinstance(listed, dict) or not all(isinstance(own, dict | None) for own in listed.values()):
        raise HgsError(f"In {file}, {group} must give each one's name, and under that its fields.")
    if len(listed) > MOST_SENSORS:
        raise HgsError(f"{file} has over the limit of {MOST_SENSORS} {group}. Split it.")
    return {str(name): _sensor(default, own or {}, f"{file}, under {name}") for name, own in listed.items()}

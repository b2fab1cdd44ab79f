"""The YAML files in configs/: rig presets, ablations and fine-tuning recipes."""

from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import yaml

from hgs_nerfstudio.errors import HgsError, reading

# A wheel carries the folder inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def read_recipe(name: str, group: str) -> dict[str, Any]:
    """A file's path, or the name of one in configs/<group>."""
    path = Path(name) if Path(name).is_file() else CONFIGS / group / f"{name}.yaml"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in (CONFIGS / group).glob("*.yaml")))
        raise HgsError(f"{name} is not a file, nor one of: {known}.")
    with reading(path, "It must be YAML that maps options to values.", yaml.YAMLError, TypeError):
        return dict(yaml.safe_load(path.read_text(encoding="utf-8-sig")))


def _converted(value: Any, current: Any) -> Any:
    if isinstance(current, tuple):
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if isinstance(current, bool):
        return {"true": True, "false": False}[str(value).lower()]
    return value if current is None or value is None else type(current)(value)


def apply_options(config: Any, options: dict[str, Any], source: str) -> None:
    """Set fields of nested dataclasses, named as on the command line: pipeline.model.sh-degree."""
    for name, value in options.items():
        *parents, leaf = name.replace("-", "_").split(".")
        try:
            owner = config
            for parent in parents:
                owner = getattr(owner, parent)
            if is_dataclass(getattr(owner, leaf)):
                raise TypeError("it is a group of options")
            # This reaches frozen dataclasses too.
            object.__setattr__(owner, leaf, _converted(value, getattr(owner, leaf)))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise HgsError(f"{source} sets {name} to {value}, which cannot be ({error}). See --help.") from error

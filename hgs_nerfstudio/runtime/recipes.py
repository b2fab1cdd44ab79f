"""The YAML files in configs/: rig presets, ablations and fine-tuning recipes."""

from collections import Counter
from dataclasses import make_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import tyro
import yaml

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.runtime.options import Config, flattened, members, option_name, with_values

# A wheel carries the folder inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _UniqueKeys(yaml.SafeLoader):
    """YAML's own loader keeps the last of two entries with one name, in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        for name, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise ValueError(f"it gives {name} twice")
        return super().construct_mapping(node, deep)


def read_recipe(name: str, group: str) -> dict[str, Any]:
    """A file's path, or the name of one in configs/<group>."""
    path = Path(name) if Path(name).is_file() else CONFIGS / group / f"{name}.yaml"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in (CONFIGS / group).glob("*.yaml")))
        raise HgsError(f"{name} is not a file, nor one of: {known}.")
    with reading(path, "It must be YAML that maps options to values.", yaml.YAMLError, TypeError):
        return dict(yaml.load(path.read_bytes(), _UniqueKeys))


def _declared_type(config: Any, name: str) -> Any:
    *parents, leaf = name.replace("-", "_").split(".")
    for parent in parents:
        config = (members(config) or {})[parent]
    return get_type_hints(type(config))[leaf]


def _parsed(value: Any, kind: Any) -> Any:
    """As the command line would take it."""
    if kind is bool and isinstance(value, str):
        value = value.capitalize()
    words = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    holder = make_dataclass("Holder", [("value", kind)])
    return tyro.cli(
        holder, args=["--value", *words], console_outputs=False, config=(tyro.conf.FlagConversionOff,)
    ).value


def _described(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    words = {int: "a whole number", float: "a number", bool: "true or false"}
    return words.get(kind, str(kind))


def with_options(config: Config, options: dict[str, Any], source: str) -> Config:
    """A copy of nested dataclasses, with options set that are named as on the command line."""
    known, values = flattened(config), {}
    for written, value in options.items():
        name = option_name(str(written))
        if name not in known:
            nearest = get_close_matches(name, known, n=1)
            raise HgsError(
                f"{source} sets {written}, which is no option. "
                + (f"Is it {nearest[0]}?" if nearest else "See --help.")
            )
        kind = _declared_type(config, name)
        try:
            values[name] = _parsed(value, kind)
        except SystemExit:
            raise HgsError(f"{source} sets {written} to {value}, but it takes {_described(kind)}.") from None
    return with_values(config, values)

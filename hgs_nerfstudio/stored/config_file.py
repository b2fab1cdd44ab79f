"""A run's config.yml, read as data.

nerfstudio writes it as Python objects, and its own commands build them. Here nothing that the file names is imported
or called: an object becomes a plain namespace of its fields, and a class or a function becomes its name.
"""

from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from hgs_nerfstudio.errors import HgsError, reading

FILE_NAME = "config.yml"
TRAINER_CLASS = "hgs_nerfstudio.plugin.trainer.HybridTrainerConfig"
STREET_DATA_CLASS = "hgs_nerfstudio.plugin.dataparser.StreetDataParserConfig"
_TAG = "tag:yaml.org,2002:python/"
_PACKAGES = ("hgs_nerfstudio", "nerfstudio")
_PATH_CLASSES = ("PosixPath", "WindowsPath")


@cache
def _dataparser_packages() -> set[str]:
    return {point.module.partition(".")[0] for point in entry_points(group="nerfstudio.dataparser_configs")}


def _expected(name: str) -> str:
    package = name.partition(".")[0]
    if package not in _PACKAGES and package not in _dataparser_packages():
        raise yaml.YAMLError(f"it names {name}, which neither hybrid-gs nor nerfstudio writes there")
    return name


def _object(loader: yaml.SafeLoader, name: str, node: Any) -> SimpleNamespace:
    fields = {str(key): value for key, value in loader.construct_mapping(node, deep=True).items()}
    return SimpleNamespace(**fields | {"_class": _expected(name)})


def _tuple(loader: yaml.SafeLoader, node: Any) -> tuple:
    return tuple(loader.construct_sequence(node, deep=True))


def _call(loader: yaml.SafeLoader, name: str, node: Any) -> Any:
    if name.startswith("pathlib.") and name.endswith(_PATH_CLASSES):
        return Path(*loader.construct_sequence(node))
    if name == "nerfstudio.utils.writer.EventName":
        return loader.construct_sequence(node)[0]
    raise yaml.YAMLError(f"it would call {name}, which neither hybrid-gs nor nerfstudio writes there")


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_multi_constructor(f"{_TAG}object:", _object)
_Loader.add_multi_constructor(f"{_TAG}object/apply:", _call)
_Loader.add_multi_constructor(f"{_TAG}name:", lambda loader, name, node: _expected(name))
_Loader.add_constructor(f"{_TAG}tuple", _tuple)


def read_config(path: Path) -> SimpleNamespace:
    """With the fields of the trainer's config. Each namespace's `_class` names what it stands for."""
    remedy = "Give the config.yml that ns-train wrote, or a packed street."
    with reading(path, remedy, yaml.YAMLError, TypeError, RecursionError):
        config = yaml.load(path.read_text(encoding="utf-8-sig"), Loader=_Loader)
    if getattr(config, "_class", None) != TRAINER_CLASS:
        raise HgsError(f"{path} is not the config.yml of a hybrid-gs run. Train one with ns-train hybrid-gs.")
    return config

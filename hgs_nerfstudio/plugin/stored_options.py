"""Real configs from a config.yml that was read as data: registered defaults, with the stored values put in."""

from types import SimpleNamespace
from typing import Any

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.options import flattened, with_values

# It holds members of an enum, which no command line can set.
NOT_DATA = "logging.local-writer.stats-to-track"


def _class_name(config: Any) -> str:
    return f"{type(config).__module__}.{type(config).__qualname__}"


def restored_dataparser(stored: SimpleNamespace) -> Any:
    # nerfstudio's registry imports this package, so it cannot be imported first.
    from nerfstudio.configs.dataparser_configs import all_dataparsers

    default = next((config for config in all_dataparsers.values() if _class_name(config) == stored._class), None)
    if default is None:
        raise HgsError(f"The run's dataparser, {stored._class}, is not installed. Install the plugin that has it.")
    return with_values(default, flattened(stored))


def restored_config(stored: SimpleNamespace, method_defaults: Any) -> Any:
    values = {name: value for name, value in flattened(stored).items() if name != NOT_DATA}
    dataparser = restored_dataparser(stored.pipeline.datamanager.dataparser)
    return with_values(method_defaults, values | {"pipeline.datamanager.dataparser": dataparser})

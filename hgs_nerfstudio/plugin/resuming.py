"""Which run a training continues, with which options, and where it writes. Nothing here writes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.stored_options import restored_config
from hgs_nerfstudio.runtime.options import flattened, with_values
from hgs_nerfstudio.stored import checkpoints, config_file

DATAPARSER = "pipeline.datamanager.dataparser"
DATA = "pipeline.datamanager.data"
# Three options name the scene. They are folded into DATA.
DATA_ALIASES = ("data", f"{DATAPARSER}.data")
PLACE = ("output-dir", "experiment-name", "timestamp")
# A stored config leaves these out. nerfstudio's commands would look for that step, and its viewer would write there.
NOT_STORED = (
    "load-dir",
    "load-step",
    "load-checkpoint",
    "load-config",
    "pipeline.datamanager.run-folder",
    "pipeline.datamanager.checkpoint",
    "pipeline.datamanager.generated-masks",
    "pipeline.datamanager.scene",
)
# Options, or groups of them, that belong to one process. They are never taken from the stored run.
OF_THIS_PROCESS = (
    *NOT_STORED,
    "load-scheduler",
    "start-paused",
    "mixed-precision",
    "use-grad-scaler",
    "viewer",
    "machine.device-type",
    "moved-to",
    "ray-address",
)
# Those that may change on resuming, and that shape the street from then on.
SHAPING = ("max-num-iterations", "pipeline.enhancer", "pipeline.refinement", "pipeline.model.max-gaussians")
# Those that may differ from the stored ones, since they take effect from the next step on or do not shape the street.
CHANGEABLE = (
    *PLACE,
    DATA,
    *SHAPING,
    "growing",
    "steps-per-save",
    "steps-per-eval-batch",
    "steps-per-eval-image",
    "steps-per-eval-all-images",
    "save-only-latest-checkpoint",
    "log-gradients",
    "logging",
    "vis",
    "project-name",
    "pipeline.datamanager.cache-gigabytes",
    "pipeline.model.lpips",
)


class Source(NamedTuple):
    """What a training continues from."""

    folder: Path
    """The run's."""
    checkpoint: Path | None
    """None if it stopped before its first."""


def _is_among(name: str, groups: tuple[str, ...]) -> bool:
    return any(name == group or name.startswith(f"{group}.") for group in groups)


def fixed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that a run keeps to its end."""
    free = (*CHANGEABLE, *OF_THIS_PROCESS, *DATA_ALIASES)
    return {name: value for name, value in options.items() if not _is_among(name, free)}


def find_source(config: Any) -> Source | None:
    if config.load_checkpoint is not None and config.load_dir is None:
        if not config.load_checkpoint.is_file():
            raise HgsError(f"{config.load_checkpoint} is no file. Give --load-checkpoint a run's .ckpt file.")
        checkpoint = config.load_checkpoint.resolve()
        return Source(checkpoint.parent.parent, checkpoint)
    if config.load_dir is None:
        if config.load_step is not None:
            raise HgsError("--load-step needs --load-dir, to say which run has that step.")
        return None
    given = config.load_dir.resolve()
    is_inside_run = given.is_file() or given.name == config.relative_model_dir.name or checkpoints.by_step(given)
    folder = given.parent if is_inside_run else given
    has_config = (folder / config_file.FILE_NAME).is_file()
    inner = (
        config_file.read_config(folder / config_file.FILE_NAME).relative_model_dir
        if has_config
        else config.relative_model_dir
    )
    saved = given if checkpoints.by_step(given) else folder / inner
    if has_config and not checkpoints.by_step(saved) and config.load_step is None:
        return Source(folder, None)
    return Source(folder, checkpoints.find_checkpoint(saved, config.load_step))


def _scene_of(config: Any) -> Path | None:
    """The one that the options name, if they do."""
    manager = config.pipeline.datamanager
    is_default = manager.dataparser.data == type(manager.dataparser)().data
    return config.data or manager.data or (None if is_default else manager.dataparser.data)


def _given_options(config: Any, method_defaults: Any, named: set[str]) -> dict[str, Any]:
    """What the user asked for: the options that they named, and those that are not at their defaults."""
    own_dataparser = type(config.pipeline.datamanager.dataparser)()
    defaults = flattened(with_values(method_defaults, {DATAPARSER: own_dataparser}))
    # A dataparser's options follow its name on the command line, with no prefix.
    named = named | {f"{DATAPARSER}.{name}" for name in named}
    given = {name: value for name, value in flattened(config).items() if name in named or value != defaults.get(name)}
    for name in (DATA, *DATA_ALIASES):
        given.pop(name, None)
    return given | ({DATA: scene} if (scene := _scene_of(config)) else {})


def _refuse_changes(given: dict[str, Any], stored: dict[str, Any], folder: Path) -> None:
    changes = [
        f"--{name.removeprefix(f'{DATAPARSER}.')} is {stored.get(name)} there, and cannot become {given[name]}"
        for name in fixed_options(given)
        if given[name] != stored.get(name)
    ]
    if changes:
        raise HgsError(
            f"{folder} cannot continue with other options: {'; '.join(changes)}. Leave them out to keep the run's "
            "own, or train anew without --load-dir."
        )


def _in_folder(config: Any, folder: Path) -> Any:
    """nerfstudio builds a run's path from four options, which cannot spell every folder that one is moved to."""
    if folder.parent.name != config.method_name or len(folder.parents) < 3:
        return replace(config, moved_to=folder)
    return replace(
        config,
        output_dir=folder.parents[2],
        experiment_name=folder.parents[1].name,
        timestamp=folder.name,
        moved_to=None,
    )


def continued(config: Any, source: Source, method_defaults: Any, named: set[str]) -> Any:
    """The source's stored config, with what the user has asked to change. It goes on in its own folder by default."""
    path = source.folder / config_file.FILE_NAME
    # Checkpoints that were copied out of their run go with the options that the user gives.
    if not path.is_file():
        return config
    plain = config_file.read_config(path)
    if plain.method_name != config.method_name:
        raise HgsError(
            f"{source.folder} is a run of {plain.method_name}. Continue it with ns-train {plain.method_name}."
        )
    stored, given = restored_config(plain, method_defaults), _given_options(config, method_defaults, named)
    parser, stored_parser, default_parser = (
        type(x.pipeline.datamanager.dataparser) for x in (config, stored, method_defaults)
    )
    if parser not in (stored_parser, default_parser):
        raise HgsError(f"{source.folder} was read by {stored_parser.__name__}, and its dataparser cannot change.")
    if source.checkpoint is not None:
        _refuse_changes(given, flattened(stored), source.folder)
    own = {name: value for name, value in flattened(config).items() if _is_among(name, OF_THIS_PROCESS)}
    here = _in_folder(with_values(stored, own), source.folder)
    is_elsewhere = any(name in given for name in PLACE)
    return with_values(here, given | {"data": None} | ({"moved-to": None} if is_elsewhere else {}))


def check_destination(config: Any, source: Source | None) -> None:
    """A folder's checkpoints are only ever replaced by later ones of the same run."""
    folder, saved = config.get_base_dir(), checkpoints.by_step(config.get_checkpoint_dir())
    if not saved:
        return
    latest = saved[max(saved)].resolve()
    if source is None or source.checkpoint is None or source.checkpoint.resolve().parent != latest.parent:
        raise HgsError(
            f"{folder} already holds a run. Continue it with --load-dir {folder}, or choose another --timestamp."
        )
    if source.checkpoint.resolve() != latest:
        raise HgsError(
            f"{folder} has got further than {source.checkpoint.name}. To branch off, give another --timestamp."
        )

"""Enhancing image files."""

from pathlib import Path

from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.weights import load_enhancer
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.devices import best_device


def _references(names: list[str], reference: Path | None) -> dict[str, list[Path]]:
    if reference is None or not reference.is_dir():
        return {name: [reference] if reference else [] for name in names}
    found = images.images_below(reference)
    if missing := [name for name in names if name not in found]:
        raise HgsError(f"{reference} has no image called {missing[0]}. It needs one under each input's name.")
    return {name: [found[name]] for name in names}


def enhance_files(source: Path, reference: Path | None, output: Path, config: EnhancerConfig, overwrite: bool) -> None:
    inputs = images.images_below(source) if source.is_dir() else {source.stem: source}
    if not inputs or not source.exists():
        raise HgsError(f"There is no image at {source}. Give --input an image, or a folder that holds some.")
    references = _references(list(inputs), reference)
    is_single = source.is_file() and images.is_image(output)
    outputs = {name: output if is_single else output / f"{name}.png" for name in inputs}
    for name, path in outputs.items():
        if images.read_stamp(path) is None or path.samefile(inputs[name]):
            storage.refuse_existing(path, overwrite)
    storage.check_writable(output.parent if is_single else output)
    if not is_single:
        storage.sweep(output)
    device = best_device()
    enhancer = load_enhancer(config, device)
    if enhancer is None:
        raise HgsError("--model none leaves nothing to do. Give a Hugging Face id, a folder or compact.")
    if reference is not None and (enhancer.uses_geometry or not enhancer.reference_offsets):
        reason = "needs cameras to use references, which hgs render has" if enhancer.uses_geometry else "takes none"
        say(f"--reference is not used: {config.model} {reason}.")
    for name, path in progress(inputs.items(), "Enhancing"):
        files = [path, *references[name]]
        stamp = storage.digest(config, storage.file_states([*files, *enhancer.weight_files]))
        if images.read_stamp(outputs[name]) != stamp:
            render, *others = (View(images.to_tensor(images.read_rgb(file), device)) for file in files)
            images.write_image(outputs[name], images.to_bytes(enhancer.enhance(render, others)), stamp)

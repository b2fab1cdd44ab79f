"""Enhancing image files."""

from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.weights import enhancer_digest, load_enhancer
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.runtime.outputs import Outputs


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
    paths = {name: output if is_single else output / f"{name}.png" for name in inputs}
    if config.is_off:
        raise HgsError("--model none leaves nothing to do. Give a Hugging Face id, a folder or compact.")
    sources, network = {name: [path, *references[name]] for name, path in inputs.items()}, enhancer_digest(config)
    plan = {paths[name]: storage.digest(network, storage.files_digest(files)) for name, files in sources.items()}
    outputs = Outputs(output.parent if is_single else output, plan, overwrite, chain(*sources.values()))
    device = best_device()
    enhancer = load_enhancer(config, device)
    assert enhancer is not None
    if reference is not None and (enhancer.uses_geometry or not enhancer.reference_offsets):
        reason = "needs cameras to use references, which hgs render has" if enhancer.uses_geometry else "takes none"
        say(f"--reference is not used: {config.model} {reason}.")
    with nullcontext() if is_single else storage.owning(output):
        for name, path in progress(paths.items(), "Enhancing"):
            if not outputs.is_current(path):
                render, *others = (View(images.to_tensor(images.read_rgb(file), device)) for file in sources[name])
                outputs.write(path, images.encoded(images.to_bytes(enhancer.enhance(render, others)), path.suffix))

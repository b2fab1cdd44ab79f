"""Finding, loading and saving enhancers. Ours are folders of two files, the same for every kind of network."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.errors import HgsError, check_format, reading
from hgs_nerfstudio.runtime import hub, storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import compute_dtype
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.runtime.tensor_files import encoded_tensors

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "enhancer.json", "weights.safetensors"
SHIPPED = Path(__file__).with_name("compact_weights")
DIFIX_REVISIONS = {
    "nvidia/difix_ref": "d4830559772a5795c9d136302c5b197d6418d3fb",
    "nvidia/difix": "2b0c6fb5797c26b01154dfdeb19d36e5e2eaf388",
}


def _network(kind: str) -> type[Enhancer]:
    if kind == "compact":
        from hgs_nerfstudio.enhancer.compact import Compact

        return Compact
    if kind == "difix":
        from hgs_nerfstudio.enhancer.difix import Difix

        return Difix
    raise ValueError(f"no network is called {kind}")


def restored_enhancer(description: dict, weights: dict[str, Tensor], source: object) -> Enhancer:
    check_format(source, description["format_version"], FORMAT_VERSION)
    network = _network(description["kind"])
    # Drawing Difix's weights at random would take many seconds. A small network is quicker than the imports of "meta".
    with torch.device("cpu" if description["kind"] == "compact" else "meta"), torch.random.fork_rng([]):
        enhancer = network(**description["settings"])
    enhancer.load_state_dict(weights, assign=True)
    return enhancer.float()


def description_of(enhancer: Enhancer) -> dict:
    return {"format_version": FORMAT_VERSION, "kind": enhancer.kind, "settings": enhancer.settings}


def enhancer_folder(model: str) -> Path:
    remedy = "The enhancers compact and none need no download."
    return SHIPPED if model == "compact" else hub.model_folder(model, remedy, DIFIX_REVISIONS.get(model))


def enhancer_digest(config: EnhancerConfig) -> str:
    """Changes when its pictures would: with the weights' content, and not with their place or their date."""
    if config.is_off:
        return "none"
    is_pinned = config.model in DIFIX_REVISIONS and not Path(config.model).is_dir()
    weights = DIFIX_REVISIONS[config.model] if is_pinned else hub.model_digest(enhancer_folder(config.model))
    return storage.digest(weights, config.precision)


def read_enhancer(model: str) -> Enhancer:
    """In fp32 on the CPU, as training needs it."""
    folder = enhancer_folder(model)
    if model in DIFIX_REVISIONS:
        say(f"{model} is under NVIDIA's research-only licence and Stability AI's community licence.")
    with reading(folder, "The enhancer is incomplete; copy or download it again.", SafetensorError, RuntimeError):
        if (folder / DESCRIPTION).is_file():
            description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
            return restored_enhancer(description, load_file(folder / WEIGHTS), folder)
        if (folder / "model_index.json").is_file():
            from hgs_nerfstudio.enhancer.difix_checkpoint import read_difix

            return read_difix(folder)
    raise HgsError(f"{folder} has no {DESCRIPTION} nor Difix's model_index.json. Give an enhancer's own folder.")


def load_enhancer(config: EnhancerConfig, device: torch.device, is_parked: bool = False) -> Enhancer | None:
    """Ready to work on the device. A parked one waits on the CPU until it visits that."""
    if config.is_off:
        return None
    home = torch.device("cpu") if is_parked else device
    return read_enhancer(config.model).for_inference(home, compute_dtype(config.precision, device))


def enhancer_outputs(folder: Path, overwrite: bool) -> Outputs:
    return Outputs(folder, dict.fromkeys([folder / WEIGHTS, folder / DESCRIPTION]), overwrite)


def save_enhancer(enhancer: Enhancer, folder: Path, overwrite: bool = False) -> None:
    outputs = enhancer_outputs(folder, overwrite)
    with outputs.writing(folder / WEIGHTS, is_precious=True) as draft:
        draft.write_bytes(encoded_tensors(enhancer.state_dict()))
    outputs.write(folder / DESCRIPTION, json.dumps(description_of(enhancer), indent=2) + "\n")

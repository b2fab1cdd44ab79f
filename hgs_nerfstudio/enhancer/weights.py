"""Finding, loading and saving enhancers. Ours are folders of two files, the same for every kind of network."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.errors import HgsError, check_format, reading
from hgs_nerfstudio.runtime import hub, storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import compute_dtype
from hgs_nerfstudio.runtime.tensor_files import save_tensors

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


def _read_ours(folder: Path) -> Enhancer:
    description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
    check_format(folder, description["format_version"], FORMAT_VERSION)
    network = _network(description["kind"])
    with torch.device("meta"):
        enhancer = network(**description["settings"])
    enhancer.load_state_dict(load_file(folder / WEIGHTS), assign=True)
    return enhancer.float()


def read_enhancer(model: str) -> Enhancer:
    """In fp32 on the CPU, as training needs it."""
    remedy = "The enhancers compact and none need no download."
    folder = SHIPPED if model == "compact" else hub.model_folder(model, remedy, DIFIX_REVISIONS.get(model))
    if model in DIFIX_REVISIONS:
        say(f"{model} is under NVIDIA's research-only licence and Stability AI's community licence.")
    with reading(folder, "The enhancer is incomplete; copy or download it again.", SafetensorError, RuntimeError):
        if (folder / DESCRIPTION).is_file():
            enhancer = _read_ours(folder)
        elif (folder / "model_index.json").is_file():
            from hgs_nerfstudio.enhancer.difix_checkpoint import read_difix

            enhancer = read_difix(folder)
        else:
            raise HgsError(
                f"{folder} has no {DESCRIPTION} nor Difix's model_index.json. Give an enhancer's own folder."
            )
    enhancer.weight_files = sorted(folder.rglob("*.safetensors"))
    return enhancer


def load_enhancer(config: EnhancerConfig, device: torch.device) -> Enhancer | None:
    if config.is_off:
        return None
    return read_enhancer(config.model).for_inference(device, compute_dtype(config.precision, device))


def save_enhancer(enhancer: Enhancer, folder: Path) -> None:
    description = {"format_version": FORMAT_VERSION, "kind": enhancer.kind, "settings": enhancer.settings}
    save_tensors(folder / WEIGHTS, enhancer.state_dict())
    storage.write_text(folder / DESCRIPTION, json.dumps(description, indent=2) + "\n")

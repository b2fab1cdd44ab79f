"""A street as one file: a ZIP of JSON, NumPy arrays, pictures and safetensors. docs/formats.md lists its members."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from hgs_nerfstudio.enhancer import weights
from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.errors import HgsError, check_format, reading
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.runtime.devices import compute_dtype
from hgs_nerfstudio.runtime.spools import spooled
from hgs_nerfstudio.runtime.tensor_files import encoded_tensors
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.stored import quantising
from hgs_nerfstudio.stored.recording_json import encode_recording
from hgs_nerfstudio.street.blocks import Blocks
from hgs_nerfstudio.street.exposure import Exposure
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.street import Look, Street
from hgs_nerfstudio.traffic.actor import Actor

SUFFIX, KIND, FORMAT_VERSION = ".hgs", "hybrid-gs street", 1
MANIFEST, RECORDING, ENHANCER = "street.json", "recording.json", "enhancer.safetensors"
ZIP_START = b"PK\x03\x04"
# What each parameter is rounded to; positions are exact. A step of a colour's is about half a grey level.
STEPS = {
    "means": None,
    "scales": 2**-6,
    "quats": 2**-11,
    "opacities": 2**-5,
    "features_dc": 2**-7,
    "features_rest": 2**-7,
}
PHOTO_OPTIONS = {"quality": 95, "subsampling": 0}
# A file that would unpack to more is refused. Difix takes 5 GiB, and so do 20 million Gaussians.
MAX_BYTES = 32 * 2**30
CACHED_DEPTH_MAPS = 64


def is_pack(path: Path) -> bool:
    if path.suffix.lower() == SUFFIX or not path.is_file():
        return path.suffix.lower() == SUFFIX and not path.is_dir()
    with reading(path, "Check its permissions."), path.open("rb") as file:
        return file.read(len(ZIP_START)) == ZIP_START


def _array_bytes(values: np.ndarray | Tensor) -> bytes:
    file = io.BytesIO()
    np.save(file, values.numpy(force=True) if isinstance(values, Tensor) else values)
    return file.getvalue()


def _arrays(street: Street) -> Iterator[tuple[str, np.ndarray | Tensor]]:
    gaussians = street.gaussians._replace(quats=torch.nn.functional.normalize(street.gaussians.quats))
    for name, values in gaussians._asdict().items():
        yield f"gaussians/{name}", quantising.to_planes(values.numpy(force=True), STEPS[name])
    yield "gaussians/parts", street.parts
    if street.blocks is not None:
        yield from ((f"blocks/{name}", values) for name, values in street.blocks._asdict().items())
    if street.ground is not None:
        yield from ((f"ground/{name}", getattr(street.ground, name)) for name in ("heights", "axes", "origin"))
    for number, carriageway in enumerate(street.carriageways):
        yield from ((f"carriageways/{number}/{name}", values) for name, values in carriageway.stored().items())
    if street.exposure is not None:
        yield from ((f"exposure/{name}", values) for name, values in street.exposure.state_dict().items())


def _pictures(street: Street, index: int) -> dict[str, bytes]:
    rgb, keep = street.photo(index)
    pictures = {f"photos/{index}.jpg": images.encoded(rgb, ".jpg", **PHOTO_OPTIONS)}
    if keep is not None:
        pictures[f"masks/{index}.png"] = images.encoded(keep, ".png", compress_level=6)
    if index in street.inverse_depths:
        codes = quantising.to_depth_codes(street.inverse_depths[index].numpy(force=True))
        pictures[f"depths/{index}.png"] = images.encoded(codes, ".png", compress_level=6)
    return pictures


def write_pack(path: Path, street: Street, enhancer: EnhancerConfig, network: Enhancer | None) -> None:
    """`network` is the enhancer as read, not yet prepared for a device. With None, the file holds only its name."""
    actors = [actor.stored() for actor in street.actors]
    manifest = {
        "kind": KIND,
        "format_version": FORMAT_VERSION,
        "look": street.look._asdict(),
        "steps": STEPS,
        "training_steps": street.steps,
        "ground_cell": street.ground and street.ground.cell,
        "sensor_of": street.exposure and street.exposure.sensor_of,
        "carriageways": len(street.carriageways),
        "keyframes": list(street.inverse_depths),
        "actors": [{key: value for key, value in own.items() if not isinstance(value, Tensor)} for own in actors],
        "enhancer": {"model": None if network else enhancer.model, "precision": enhancer.precision},
        "network": network and weights.description_of(network),
    }
    count = len(street.recording.scene.train)
    with zipfile.ZipFile(path, "w") as archive, ThreadPoolExecutor(4) as pool:

        def add(name: str, content: bytes | str, deflate: bool = False) -> None:
            # With no date, the same street gives the same file.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED)

        add(MANIFEST, json.dumps(manifest, indent=1))
        add(RECORDING, encode_recording(street.recording), deflate=True)
        for name, values in _arrays(street):
            add(f"{name}.npy", _array_bytes(values), deflate=True)
        for own in actors:
            tensors = {key: value for key, value in own.items() if isinstance(value, Tensor)}
            add(f"actors/{own['number']}.safetensors", encoded_tensors(tensors), deflate=True)
        for pictures in progress(pool.map(lambda index: _pictures(street, index), range(count)), "Packing", count):
            for name, content in pictures.items():
                add(name, content)
        if network is not None:
            add(ENHANCER, encoded_tensors(network.state_dict()))


class _DepthMaps(Mapping[int, Tensor]):
    """Decoded as they are needed."""

    def __init__(self, pack: "Pack", keyframes: list[int]) -> None:
        self._keyframes = dict.fromkeys(keyframes)
        self._decoded = lru_cache(CACHED_DEPTH_MAPS)(
            lambda index: torch.from_numpy(quantising.from_depth_codes(pack.picture(f"depths/{index}.png")))
        )

    def __getitem__(self, index: int) -> Tensor:
        if index not in self._keyframes:
            raise KeyError(index)
        return self._decoded(index)

    def __iter__(self) -> Iterator[int]:
        return iter(self._keyframes)

    def __len__(self) -> int:
        return len(self._keyframes)


class Pack:
    """An open file. Its pictures and its enhancer are read as they are needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise HgsError(f"{path} does not exist. Give the file that hgs pack wrote.")
        self._archive = self._opened()
        with self.reading():
            self._names = set(self._archive.namelist())
            self.manifest = json.loads(self._archive.read(MANIFEST)) if MANIFEST in self._names else {}
            if self.manifest.get("kind") != KIND:
                raise self._foreign()
            check_format(path, self.manifest["format_version"], FORMAT_VERSION)
            if sum(member.file_size for member in self._archive.infolist()) > MAX_BYTES:
                raise HgsError(f"{path} unpacks to over the limit of {MAX_BYTES >> 30} GiB. Pack a shorter drive.")
            self.recording_json = self._archive.read(RECORDING)

    def _foreign(self) -> HgsError:
        return HgsError(f"{self._path} is not a packed street. Give a file that hgs pack wrote, or a run's config.yml.")

    def reading(self) -> AbstractContextManager[None]:
        errors = zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, TypeError, AttributeError, RuntimeError
        return reading(self._path, "It is damaged or cut short; copy it or pack it again.", *errors)

    def _opened(self) -> zipfile.ZipFile:
        with self.reading():
            with self._path.open("rb") as file:
                if not ZIP_START.startswith(file.read(len(ZIP_START))):
                    raise self._foreign()
            return zipfile.ZipFile(self._path)

    def _array(self, name: str) -> np.ndarray:
        return np.load(io.BytesIO(self._archive.read(f"{name}.npy")), allow_pickle=False)

    def _tensor(self, name: str) -> Tensor:
        return torch.from_numpy(self._array(name))

    def picture(self, name: str) -> np.ndarray:
        with self.reading():
            return images.decoded(self._archive.read(name))

    def photo(self, index: int) -> Photo:
        mask = f"masks/{index}.png"
        return Photo(self.picture(f"photos/{index}.jpg"), self.picture(mask) if mask in self._names else None)

    @property
    def enhancer_config(self) -> EnhancerConfig:
        """Its model is this file, if the file holds the network."""
        stored = self.manifest["enhancer"]
        return EnhancerConfig(stored["model"] or str(self._path), stored["precision"])

    def network(self) -> Enhancer | None:
        """As read, if the file holds it."""
        if self.manifest["network"] is None:
            return None
        with self.reading():
            tensors = safetensors.torch.load(self._archive.read(ENHANCER))
            return weights.restored_enhancer(self.manifest["network"], tensors, self._path)

    def _blocks(self) -> Blocks | None:
        has_blocks = "blocks/counts.npy" in self._names
        return Blocks(*(self._tensor(f"blocks/{name}") for name in Blocks._fields)) if has_blocks else None

    def _gaussians(self, on_disk: bool) -> Gaussians:
        def parameter(name: str) -> Tensor:
            return torch.from_numpy(
                quantising.from_planes(self._array(f"gaussians/{name}"), self.manifest["steps"][name])
            )

        if on_disk:
            return Gaussians(*(spooled([parameter(name)], storage.cache_folder()) for name in Gaussians._fields))
        # Inflating leaves Python's lock free.
        with ThreadPoolExecutor(4) as pool:
            return Gaussians(*pool.map(parameter, Gaussians._fields))

    def _actor(self, names: dict) -> Actor:
        return Actor.restored(
            names | safetensors.torch.load(self._archive.read(f"actors/{names['number']}.safetensors"))
        )

    def _carriageway(self, number: int) -> Carriageway:
        return Carriageway.restored(
            *(self._tensor(f"carriageways/{number}/{name}") for name in ("line", "up", "edges"))
        )

    def street(self, recording: Recording, device: torch.device, enhancer: EnhancerConfig | None = None) -> Street:
        """`enhancer` replaces the file's own."""

        def load_enhancer() -> Enhancer | None:
            network = None if enhancer else self.network()
            if network is None:
                return weights.load_enhancer(enhancer or self.enhancer_config, device)
            return network.for_inference(device, compute_dtype(self.enhancer_config.precision, device))

        manifest, ground, exposure = self.manifest, None, None
        with self.reading():
            blocks = self._blocks()
            gaussians, parts, look = (
                self._gaussians(blocks is not None),
                self._tensor("gaussians/parts"),
                Look(**manifest["look"]),
            )
            gaussians.check_shapes(len(parts))
            if manifest["ground_cell"] is not None:
                heights, axes, origin = (self._tensor(f"ground/{name}") for name in ("heights", "axes", "origin"))
                ground = Ground(heights, axes, origin, manifest["ground_cell"]).to(device)
            if manifest["sensor_of"] is not None:
                gains, shading = self._tensor("exposure/gains"), self._tensor("exposure/shading")
                exposure = Exposure.restored(manifest["sensor_of"], gains, shading).to(device)
            depths = _DepthMaps(self, manifest["keyframes"])
            actors = [self._actor(names).to(device) for names in manifest["actors"]]
            roads = list(map(self._carriageway, range(manifest["carriageways"])))
            steps = manifest["training_steps"]
        return Street(
            recording,
            gaussians,
            parts,
            ground,
            exposure,
            look,
            depths,
            self.photo,
            load_enhancer,
            actors,
            roads,
            steps,
            blocks,
            device,
        )

"""A pretend GPU. It is no evidence about real kernels, real precision or speed.

Its tensors are the CPU's, with a mark on their storage. Marked tensors say that they are on CUDA and obey its rules:
they do not mix with the CPU's, NumPy cannot read them, and cuDNN's convolutions round to TF32. Whatever would make
the host wait for the card is counted.
"""

import sys
import types
from collections import Counter
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import pytest
import torch
from accelerate import PartialState
from gsplat.cuda import _wrapper
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import _engine_run_backward
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

import hgs_nerfstudio
from hgs_nerfstudio.raster.gsplat_build import PREBUILT
from tests.support import gsplat_stand_ins as stand_ins

CARD, PACKAGE = torch.device("cuda", 0), str(Path(hgs_nerfstudio.__file__).parent)
CARD_ANSWERS = {"device": CARD, "is_cuda": True, "is_cpu": False}
# These take only a shape, a type or values from their other argument, wherever it is.
ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
# The host needs these results, or their size, before it can go on.
READ_BY_HOST = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "nonzero"}
READ_BY_HOST |= {"unique", "masked_select", "coalesce", "bincount"}
FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
TF32_DROPPED_BITS = 13


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


def is_on_card(tensor):
    return getattr(_storage(tensor), "is_on_card", False)


def _put_on_card(tree):
    for tensor in _tensors(tree):
        _storage(tensor).is_on_card = True
    return tree


def _names_the_card(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def _in_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    rounded = (tensor.detach().contiguous().view(torch.int32) >> TF32_DROPPED_BITS << TF32_DROPPED_BITS).view(
        torch.float32
    )
    return tensor + (rounded - tensor.detach())


class PretendGpu(TorchFunctionMode):
    def __init__(self, free_bytes):
        super().__init__()
        self.free_bytes = free_bytes
        self.waits = Counter()
        """By the line of ours that caused each."""

    def _wait(self):
        frame = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith(PACKAGE):
            frame = frame.f_back
        if frame:
            self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        special = {
            "__get__": self._attribute,
            "to": self._move,
            "cuda": self._move,
            "cpu": self._move,
            "pin_memory": self._pin,
            "numpy": self._to_numpy,
            "__array__": self._to_numpy,
            "__getitem__": self._index,
            "__setitem__": self._index,
            "backward": self._backward,
        }
        if name in ("__set__", "_parse_to", "device"):
            return function(*args, **kwargs or {})
        return special.get(name, self._compute)(function, *args, **kwargs or {})

    def _attribute(self, getter, /, tensor):
        name = getter.__self__.__name__ if hasattr(getter.__self__, "__name__") else ""
        if name in CARD_ANSWERS and is_on_card(tensor):
            return CARD_ANSWERS[name]
        return _put_on_card(getter(tensor)) if name == "grad" and is_on_card(tensor) else getter(tensor)

    def _pin(self, _, /, tensor):
        if is_on_card(tensor):
            raise RuntimeError("Only a CPU's tensor can be pinned.")
        pinned = tensor.clone()
        _storage(pinned).is_pinned_for_card = True
        return pinned

    def _move(self, function, /, tensor, *args, copy=False, **kwargs):
        was_on_card = is_on_card(tensor)
        if function.__name__ != "to":
            args, kwargs = (function.__name__,), {}
        elif args and isinstance(args[0], Tensor):
            args = (CARD if is_on_card(args[0]) else "cpu", args[0].dtype, *args[1:])
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        will_be_on_card = was_on_card if device is None else _names_the_card(device)
        crosses = will_be_on_card != was_on_card
        if crosses and not (non_blocking and getattr(_storage(tensor), "is_pinned_for_card", False)):
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        return _put_on_card(moved) if will_be_on_card else moved

    def _to_numpy(self, function, /, tensor, *args, **kwargs):
        if is_on_card(tensor):
            if not kwargs.get("force"):
                raise TypeError("A tensor on the card cannot become a NumPy array.")
            self._wait()
            tensor = tensor.detach().clone()
        return function(tensor, *args, **kwargs)

    def _index(self, function, /, tensor, key, *value):
        indices = _tensors(key)
        if not is_on_card(tensor):
            if any(map(is_on_card, indices)):
                raise RuntimeError("Indices on the card must be on the same device as their tensor.")
            return function(tensor, key, *value)
        # A mask's size is read, and the host's own indices are copied over.
        if any(index.dtype == torch.bool or not is_on_card(index) for index in indices):
            self._wait()
        return _put_on_card(function(tensor, key, *value))

    def _backward(self, function, /, loss, gradient=None, retain_graph=None, create_graph=False, inputs=None):
        """With the mode on, for the sake of backward passes that are written in Python."""
        if not is_on_card(loss):
            return function(loss, gradient, retain_graph, create_graph, inputs)
        start, usual = torch.ones_like(loss) if gradient is None else gradient, BackwardCFunction.apply

        def on_card(context, *gradients):
            return usual(context, *tree_map_only(Tensor, lambda x: _put_on_card(x.clone()), gradients))

        with self, pytest.MonkeyPatch.context() as patch:
            patch.setattr(BackwardCFunction, "apply", on_card)
            _engine_run_backward((loss,), (start,), bool(retain_graph), False, (), True, accumulate_grad=True)

    def _compute(self, function, /, *args, **kwargs):
        name, inputs = getattr(function, "__name__", ""), _tensors(args, kwargs)
        on_card = list(map(is_on_card, inputs))
        if name in ACROSS_DEVICES:
            on_card = on_card[:1]
        # A CPU's scalar may join any computation.
        elif any(on_card) and any(tensor.dim() and not there for tensor, there in zip(inputs, on_card, strict=True)):
            raise RuntimeError(f"{name} expected all tensors to be on the same device.")
        gives_card = any(on_card)
        if gives_card and (name in READ_BY_HOST or (name == "where" and len(inputs) == len(args) == 1)):
            self._wait()
        if kwargs.get("device") is not None:
            gives_card = _names_the_card(kwargs["device"])
            kwargs["device"] = "cpu" if gives_card else kwargs["device"]
        if gives_card and name in FROM_HOST_DATA and not (name == "as_tensor" and any(on_card)):
            self._wait()
            return _put_on_card(
                function(*args, **kwargs).clone() if not kwargs.get("requires_grad") else function(*args, **kwargs)
            )
        if gives_card and name == "conv2d" and torch.backends.cudnn.enabled:
            args = (*map(_in_tf32, args[:2]), *args[2:])
        result = function(*args, **kwargs)
        return _put_on_card(result) if gives_card else result


def _as_kernel(stand_in):
    """A kernel takes only the card's own float32, and runs outside the rules."""

    @wraps(stand_in)
    def kernel(*args):
        tensors = _tensors(args)
        with torch._C.DisableTorchFunction():
            if not all(is_on_card(x) and (x.dtype == torch.float32 or not x.is_floating_point()) for x in tensors):
                raise RuntimeError(f"{stand_in.__name__} expected float32 tensors on the same device.")
            result = stand_in(*args)
            _put_on_card([result, [getattr(tensor, "absgrad", None) for tensor in tensors]])
        return result

    return kernel


@contextmanager
def pretend_gpu(free_bytes=24 * 2**30):
    gpu = PretendGpu(free_bytes)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "Pretend GPU",
        "get_device_capability": (9, 0),
        "get_arch_list": ["sm_75", "sm_90"],
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "memory_allocated": 0,
        "max_memory_allocated": 0,
    } | dict.fromkeys(["set_device", "synchronize", "empty_cache", "reset_peak_memory_stats", "manual_seed_all"])
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "mem_get_info", lambda *_: (gpu.free_bytes, gpu.free_bytes))
        patch.setattr(torch.accelerator, "is_available", lambda: False)
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setattr(PartialState, "default_device", CARD)
        kernels = types.ModuleType(PREBUILT)
        kernels.isect_tiles, kernels.isect_offset_encode = map(
            _as_kernel, (stand_ins.intersect_tiles, stand_ins.tile_offsets)
        )
        patch.setitem(sys.modules, PREBUILT, kernels)
        patch.setattr(_wrapper, "_make_lazy_cuda_func", lambda name: getattr(kernels, name))
        patch.setattr(_wrapper._FullyFusedProjection, "apply", _as_kernel(stand_ins.project))
        patch.setattr(_wrapper._SphericalHarmonics, "apply", _as_kernel(stand_ins.harmonics))
        patch.setattr(_wrapper._RasterizeToPixels, "apply", _as_kernel(stand_ins.composite))
        with gpu:
            yield gpu

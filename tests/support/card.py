"""A stand-in for a CUDA card, on which the product's own GPU path runs without one.

Its tensors lie in the CPU's memory, but say that they are on `cuda:0` and keep CUDA's rules: they
do not mix with the CPU's, do not become NumPy, take up the card's memory, and follow its autocast.
It shows nothing of speed, drivers, or how CUDA's own kernels round.
"""

import threading
import weakref
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from cutline.language.parsers import load_parser
from cutline.models import devices, images, texts

NAME, CUDA = "Stand-in card", torch.device("cuda", 0)
_INDEXING = {"__getitem__", "__setitem__"}
_ANY_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "_parse_to"}
_LENGTHS_STAY = {"_pack_padded_sequence", "_pad_packed_sequence", "lstm"}
_WAITING = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
_ONE_TYPE = {"layer_norm", "rms_norm", "batch_norm"}  # Only the CPU's take a mixture.
_AUTOCAST_HALF = {"linear", "matmul", "__matmul__", "bmm", "einsum", "scaled_dot_product_attention"}
_AUTOCAST_FULL = {"softmax", "log_softmax", "layer_norm", "sum", "exp", "pow", "cross_entropy"}
_AUTOCAST_FULL |= {"normalize", "logsumexp", "cumsum", "log", "rsqrt"}


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], float | str):
            yield from _tensors(value)


def _storage(tensor):
    while torch._C._functorch.is_batchedtensor(tensor):  # transformers makes masks by `vmap`.
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _in_float32(func, args, kwargs):
    """As CUDA sums. Many a CPU is very slow at half precision."""
    wide, options = tree_map_only(Tensor, Tensor.float, (args, kwargs))
    return func(*wide, **options).to(args[0].dtype)


class Card(TorchFunctionMode):
    def __init__(self, gib=80.0, capability=(9, 0)):
        super().__init__()
        self.total, self.capability, self.fraction = int(gib * 2**30), capability, 1.0
        self.used = self.peak = 0
        self.calls = 0
        """The operations that were sent to it."""
        self.waits = 0
        """Those that make the CPU wait for it."""
        self.types = set()
        """Those of the matrices that it multiplied."""
        self._storages = {}

    def holds(self, tensor):
        return _storage(tensor)._cdata in self._storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, args, kwargs)
        if name in _ANY_DEVICES:
            return func(*args, **kwargs)
        kwargs.pop("pin_memory", None)
        given = list(_tensors([*args, *kwargs.values()]))
        held = [tensor for tensor in given if self.holds(tensor)]
        if kwargs.get("device") is not None:
            wanted = torch.device(kwargs["device"]).type
            made = func(*args, **kwargs | {"device": "cpu" if wanted == "cuda" else wanted})
            self.calls += wanted == "cuda"
            return self._placed(made.clone() if given else made, wanted == "cuda")
        if not held:
            return func(*args, **kwargs)
        self._check(name, args, given, held)
        if torch.is_autocast_enabled("cuda") and name in _AUTOCAST_HALF | _AUTOCAST_FULL:
            kind = torch.get_autocast_dtype("cuda") if name in _AUTOCAST_HALF else torch.float32
            args, kwargs = tree_map_only(
                Tensor, lambda t: t.to(kind) if t.is_floating_point() else t, (args, kwargs)
            )
        elif name in _ONE_TYPE and len({t.dtype for t in given}) > 1:
            raise RuntimeError(f"{name} expected one scalar type, but found several.")
        if name == "linear":
            self.types.add(args[0].dtype)
        is_alike = name in ("linear", "conv2d") and args[0].dtype == args[1].dtype
        result = _in_float32(func, args, kwargs) if is_alike else func(*args, **kwargs)
        made = list(_tensors([result]))
        for tensor in made[:1] if name.endswith("ed_sequence") else made:
            self._placed(tensor, True)
        masked = name in _INDEXING and any(t.dtype == torch.bool for t in _tensors(args[1:2]))
        self.waits += masked or name in _WAITING
        self.calls += bool(made) or name == "__setitem__"
        return result

    def _check(self, name, args, given, held):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy.")
        others = [t for t in given if t.ndim and not any(t is one for one in held)]
        if name in _INDEXING:  # An index may be the CPU's, and a slice is assigned by a copy.
            indices = list(_tensors(args[1:2]))
            if name == "__setitem__" and not indices:
                return
            others = [t for t in others if not any(t is one for one in indices)]
        elif name in _LENGTHS_STAY:
            others = [t for t in others if t.is_floating_point()]
        if others:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu."
            )

    def _attribute(self, func, tensor):
        value, name = func(tensor), getattr(func.__self__, "__name__", "")
        if name not in ("device", "is_cuda", "is_cpu", "grad") or not self.holds(tensor):
            return value
        if name == "grad":  # Autograd makes it out of our sight.
            return value if value is None else self._placed(value, True)
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]

    def _move(self, name, args, kwargs):
        tensor, *rest = args
        copy, was_held = kwargs.pop("copy", False), self.holds(tensor)
        if name in ("cuda", "cpu"):
            to_card, kind = name == "cuda", None
        elif rest and isinstance(rest[0], Tensor):
            to_card, kind = self.holds(rest[0]), rest[0].dtype
        else:
            device, kind, *_ = torch._C._nn._parse_to(*rest, **kwargs)
            to_card = was_held if device is None else device.type == "cuda"
        self.calls += was_held or to_card
        self.waits += was_held != to_card and not (to_card and kwargs.get("non_blocking"))
        moved = tensor.to(kind or tensor.dtype, copy=copy or was_held != to_card)
        return self._placed(moved, to_card)

    def _placed(self, tensor, on_card):
        storage = _storage(tensor)
        if on_card and storage._cdata not in self._storages:
            if self.used + storage.nbytes() > self.fraction * self.total:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            self._storages[storage._cdata] = storage.nbytes()
            weakref.finalize(storage, self._free, storage._cdata).atexit = False
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
        return tensor

    def _free(self, key):
        self.used -= self._storages.pop(key)


def forget_models():
    for loader in (
        *(images.load_pretrained, images.load_image_encoder, images.image_centre, load_parser),
        *(texts.load_text_encoder, texts.load_sentence_encoder, devices._resolved),
    ):
        loader.cache_clear()


@contextmanager
def installed(card):
    """Make it this machine's one GPU, also for the threads that start meanwhile."""
    answers = {
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "is_bf16_supported": lambda *_, **__: True,
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
        "get_device_name": lambda _=0: NAME,
        "get_device_capability": lambda _=0: card.capability,
        "mem_get_info": lambda _=0: (card.total - card.used, card.total),
        "memory_allocated": lambda _=0: card.used,
        "memory_reserved": lambda _=0: card.used,
        "get_per_process_memory_fraction": lambda _=0: card.fraction,
        "set_per_process_memory_fraction": lambda share: setattr(card, "fraction", share),
    }
    run = threading.Thread.run

    def run_with_card(thread):
        with card:
            run(thread)

    with pytest.MonkeyPatch.context() as patch, card:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        patch.setattr(torch.backends.cuda, "is_built", lambda: True)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda _: False)
        patch.setattr(devices, "_has_driver", lambda: True)
        patch.setattr(threading.Thread, "run", run_with_card)
        patch.setenv("CUTLINE_DEVICE", "")
        forget_models()
        try:
            yield card
        finally:
            forget_models()

"""A strict pretend "cuda" on a CPU-only torch, for finding device faults without a card.

Call `install()` in a process of its own, because the patches are global.

Tensors stay on the CPU, and their storage is tagged device, host or either. Mixing them raises as
on CUDA, and so do .numpy() and a sync during a capture. A CUDA graph records operators and replays
them in the same memory, under torch's own make_graphed_callables. It does not cover CUDA's autocast
lists, cuDNN, Triton, NCCL, streams, memory or speed. Keep models tiny.
"""

import collections
import contextlib
import functools
import traceback
import weakref

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

aten, T, Base = torch.ops.aten, torch.Tensor, torch._C.TensorBase
CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
DEVICE, HOST, EITHER = "device", "host", "either"  # EITHER: made by a C++ factory, or from such
syncs, ops, notes = collections.Counter(), collections.Counter(), []
state = type("S", (), {"graph": None, "in_factory": 0, "quiet": 0})()
live_graphs = weakref.WeakSet()


def place(x):
    return getattr(x.untyped_storage(), "_place", HOST)


def put(x, where):
    x.untyped_storage()._place = where
    return x


def on(x):
    return isinstance(x, T) and place(x) == DEVICE


def is_cuda(d):
    return d is not None and not isinstance(d, torch.dtype) and torch.device(d).type == "cuda"


def caller():
    for frame, line in traceback.walk_stack(None):
        if "/textnets/" in frame.f_code.co_filename:
            return f"{frame.f_code.co_filename.split('/textnets/')[-1]}:{line}"
    return "?"


def sync(what):
    if state.quiet:
        return
    if state.graph:
        raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({what})")
    syncs[f"{what} at {caller()}"] += 1


INDEXING = {
    aten.index.Tensor,
    aten.index_put_.default,
    aten.index_put.default,
    aten._index_put_impl_.default,
}
READS = {
    aten._local_scalar_dense.default,
    aten.nonzero.default,
    aten.masked_select.default,
    aten.equal.default,
    aten.bincount.default,
    aten._unique2.default,
    aten.repeat_interleave.Tensor,
}


def alias(x):  # the same memory, without the autograd identity or the version counter
    if isinstance(x, (list, tuple)):
        return type(x)(map(alias, x))
    if not isinstance(x, T):
        return x
    return torch.empty(0, dtype=x.dtype).set_(
        x.untyped_storage(), x.storage_offset(), x.shape, x.stride()
    )


PRODUCTS = {aten.mm.default, aten.bmm.default, aten.addmm.default}


def as_on_a_gpu(func, args, kwargs):
    """A product in bf16 is summed in float32, which is also many times as fast on most CPUs."""
    if func in PRODUCTS and all(x.dtype == torch.bfloat16 for x in args):
        return func(*(x.float() for x in args), **kwargs).bfloat16()
    return func(*args, **kwargs)


class Strict(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func.overloadpacket is aten.set_:
            return func(*args, **kwargs)  # deepcopy: the storage keeps its tag
        wanted = is_cuda(kwargs.get("device"))
        if wanted:
            kwargs["device"] = CPU
        given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, T)]
        places = [place(x) for x in given]
        before = {id(x.untyped_storage()) for x in given}
        device = DEVICE in places
        if device and func is aten.copy_.default:
            if HOST in places and not (len(args) > 2 and args[2]):
                sync("copy to " + places[0])
        elif device and func in INDEXING:
            index = [i for i in args[1] if i is not None]
            if places[0] == HOST and any(map(on, index)):
                raise RuntimeError("indices should be on the cpu, as the indexed tensor is")
            if func is not aten.index.Tensor and {places[0], place(args[2])} == {HOST, DEVICE}:
                if args[2].ndim:
                    raise RuntimeError(f"Expected all tensors to be on the same device ({func})")
                sync("scalar sent by index_put")
            if any(place(i) == HOST for i in index):
                sync("index sent")
            if any(i.dtype == torch.bool and on(i) for i in index):
                sync("mask index")
        elif device and not func.is_view and func.namespace == "aten":
            if any(p == HOST and x.ndim for p, x in zip(places, given, strict=True)) or (
                func._schema.is_mutable and places[0] == HOST and "out" not in kwargs
            ):
                raise RuntimeError(f"Expected all tensors to be on the same device ({func})")
            if func in READS:
                sync(func.__name__)
        out = as_on_a_gpu(func, args, kwargs)
        result = (
            DEVICE
            if wanted or device
            else HOST
            if state.in_factory
            or any(p == HOST and x.ndim for p, x in zip(places, given, strict=True))
            else EITHER
            if EITHER in places or not given
            else HOST
        )
        fresh = []
        for at, x in enumerate(tree_leaves(out)):
            if not isinstance(x, T):
                continue
            if id(x.untyped_storage()) not in before:
                put(x, result)
                fresh.append((at, x))
            elif func._schema.is_mutable and place(x) == EITHER:
                put(x, result)
        if result == DEVICE and not func.is_view and "empty" not in func.__name__:
            ops["captured" if state.graph else "launched"] += 1
        if state.graph and result != HOST and not func.is_view and "empty" not in func.__name__:
            state.graph.work.append(
                (
                    func,
                    alias(args),
                    {k: alias(v) for k, v in kwargs.items()},
                    [(at, alias(x)) for at, x in fresh],
                )
            )
        return out


class Graph:
    """Records operators with their memory, and replays them there, as a CUDA graph does."""

    def __init__(self, *a, **k):
        self.work = []
        live_graphs.add(self)

    def capture_begin(self, *a, **k):
        state.graph = self

    def capture_end(self):
        state.graph = None

    def replay(self):
        ops["replays"] += 1
        with _disable_current_modes(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for func, args, kwargs, fresh in self.work:
                out = tree_leaves(as_on_a_gpu(func, args, kwargs))
                for at, x in fresh:
                    x.copy_(out[at])

    def __del__(self):
        if state.graph and state.graph is not self:
            notes.append("a graph was destroyed during a capture")


def _to(self, *args, **kwargs):
    copy = kwargs.pop("copy", False)
    other = next((a for a in args if isinstance(a, T)), None)
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
    target = on(other) if other is not None else on(self) if device is None else is_cuda(device)
    moving = target != on(self)
    if moving and place(self) != EITHER and not (target and non_blocking):
        sync("to device" if target else "to host")
    if not moving:
        return Base.to(self, dtype=dtype or self.dtype, copy=copy)
    return _Move.apply(self, dtype or self.dtype, DEVICE if target else HOST)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, dtype, where):
        ctx.back = x.dtype, place(x)
        return put(Base.to(x, dtype=dtype, copy=True), where)

    @staticmethod
    def backward(ctx, grad):
        return put(Base.to(grad, dtype=ctx.back[0], copy=True), ctx.back[1]), None, None


def _numpy(self, *, force=False):
    if on(self) and not force:
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
    return Base.numpy(self.detach().cpu() if force else self)


def _tolist(self):
    if on(self):
        sync("tolist")
    with _disable_current_modes():
        return Base.tolist(self)


def _factory(original):
    @functools.wraps(original)
    def made(*args, **kwargs):
        if original.__name__ in ("tensor", "as_tensor") and is_cuda(kwargs.get("device")):
            return original(*args, **(kwargs | {"device": CPU})).to(CUDA)
        state.in_factory += 1
        try:
            return original(*args, **kwargs)
        finally:
            state.in_factory -= 1

    return made


def _quiet(original):  # checks that only the CPU's kernel makes
    def call(*args, **kwargs):
        state.quiet += 1
        try:
            return original(*args, **kwargs)
        finally:
            state.quiet -= 1

    return call


def install(capability=(9, 0)):
    nothing, c = (lambda *a, **k: None), torch.cuda
    T.device = property(
        lambda x: CUDA if Base.is_meta.__get__(x) is False and on(x) else Base.device.__get__(x)
    )
    T.is_cuda, T.is_cpu = property(on), property(lambda x: not on(x))
    T.to, T.numpy, T.tolist = _to, _numpy, _tolist
    T.cpu, T.cuda = (lambda x: x.to(CPU)), (lambda x, *a, **k: x.to(CUDA))

    def pin(x):
        if on(x):
            raise RuntimeError(
                "cannot pin 'torch.cuda.FloatTensor' only dense CPU tensors can be pinned"
            )
        return x.clone()

    T.pin_memory = pin
    for name in [
        "zeros",
        "ones",
        "empty",
        "full",
        "arange",
        "eye",
        "rand",
        "randn",
        "randint",
        "randperm",
        "tensor",
        "as_tensor",
    ]:
        setattr(torch, name, _factory(getattr(torch, name)))
    F.one_hot = _quiet(F.one_hot)
    c._lazy_init = c.synchronize = c.empty_cache = c.manual_seed = c.manual_seed_all = (
        c.set_rng_state
    ) = nothing
    c.get_rng_state, torch._C._host_emptyCache = (lambda *a: None), nothing
    c.is_available, c.device_count, c.current_device = (lambda: True), (lambda: 1), (lambda: 0)
    c.get_device_capability, c.get_device_name = (
        (lambda *a: capability),
        (lambda *a: "pretend card"),
    )
    c.is_current_stream_capturing = c.graphs.is_current_stream_capturing = lambda: bool(state.graph)
    c.CUDAGraph, c.Stream, c.stream = (
        Graph,
        (lambda *a, **k: object()),
        (lambda s: contextlib.nullcontext()),
    )
    c.graphs.graph_pool_handle = lambda: (0, 0)

    def cpu_for(device):
        return "cpu" if device == "cuda" else device

    init, enabled, dtype_of = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )
    torch.autocast.__init__ = lambda self, device_type, *a, **k: init(
        self, cpu_for(device_type), *a, **k
    )
    torch.is_autocast_enabled = lambda d="cuda": enabled(cpu_for(d))
    torch.get_autocast_dtype = lambda d: dtype_of(cpu_for(d))
    group = torch._C._group_tensors_by_device_and_dtype
    torch._C._group_tensors_by_device_and_dtype = lambda *a: {
        (lists[0][0][0].device, key[1]): lists for key, lists in group(*a).items()
    }
    deepcopy = T.__deepcopy__
    T.__deepcopy__ = lambda x, memo: put(deepcopy(x, memo), place(x))
    mode = Strict()
    mode.__enter__()
    return mode

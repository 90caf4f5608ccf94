"""Where arrays live and their arithmetic runs: on NumPy, or on a PyTorch device."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Table, float_type
from viewfuse.errors import InputError, import_extra

# "torch-cpu" runs the GPU code on the CPU, to test it where there is no GPU.
TORCH_DEVICES = {"cuda": "cuda", "torch-cpu": "cpu"}
TASK_PRODUCTS = 2**24  # tuned: enough multiplications to be worth a thread, or a trip to the GPU
GPU_BLOCK_ROWS = 2**16  # bounds the GPU memory that a block takes
GPU_BLOCK_VALUES = 2**26  # the same, for wide tables
_TENSOR_TYPES = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
)

_torch_device: ContextVar[str | None] = ContextVar("torch_device", default=None)
_of_thread = threading.local()


@contextmanager
def use_device(device: str) -> Iterator[None]:
    """Run the primitives on "cpu" or "cuda" within this block."""
    with ExitStack() as stack:
        stack.callback(_torch_device.reset, _torch_device.set(_resolved(device)))
        if uses_torch():
            stack.enter_context(_precision.held())
            stack.enter_context(_explaining_lack_of_memory())
        yield


class _Precision:
    """A program may allow TF32, whose 10 bits cannot rank neighbours, for its own networks.

    The setting is process-wide, so overlapping users share one hold on it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._restore = _set_full_precision(sys.modules["torch"])
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()


_precision = _Precision()


def _set_full_precision(torch: Any) -> Callable[[], None]:
    """Returns what undoes it. PyTorch has two ways to set this, and forbids mixing them."""
    try:
        before = torch.get_float32_matmul_precision()
    except RuntimeError:  # the program has used the newer way
        assign = partial(setattr, torch.backends.cuda.matmul, "fp32_precision")
        before = torch.backends.cuda.matmul.fp32_precision
        assign("ieee")
        return partial(assign, before)
    if before == "highest":  # setting it again would count as using the older way
        return lambda: None
    torch.set_float32_matmul_precision("highest")
    return partial(torch.set_float32_matmul_precision, before)


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except sys.modules["torch"].cuda.OutOfMemoryError as error:
        raise InputError(
            "The GPU is out of memory. Free some, lower max_samples, use fewer threads, or use "
            "the device 'cpu'."
        ) from error


def _resolved(device: str) -> str | None:
    if device not in TORCH_DEVICES:
        return None
    torch = import_extra("torch", "gpu")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The device is 'cuda', but PyTorch finds no GPU. Use the device 'cpu', or check "
            "the driver and that PyTorch is a CUDA build."
        )
    if TORCH_DEVICES[device] != "cuda":
        return TORCH_DEVICES[device]
    # PyTorch's current card is that of one thread, so our helpers get the caller's by number.
    return _torch_device.get() if _is_on_card() else f"cuda:{torch.cuda.current_device()}"


def uses_torch() -> bool:
    return _torch_device.get() is not None


def _is_on_card() -> bool:
    return (_torch_device.get() or "").startswith("cuda")


def preferred_block_rows(row_values: int = 1) -> int | None:
    """A GPU is best served by far larger blocks than fit a CPU's cache."""
    return int(np.clip(GPU_BLOCK_VALUES // row_values, 1, GPU_BLOCK_ROWS)) if uses_torch() else None


def is_worth_torch(products: int) -> bool:
    """Whether so many multiplications go to PyTorch. A few take less time than their transfer."""
    return products >= TASK_PRODUCTS if _is_on_card() else uses_torch()


def own_stream() -> AbstractContextManager[Any]:
    """A CUDA stream for this thread, so that one block's copies overlap another's arithmetic."""
    if not _is_on_card():
        return nullcontext()
    cuda = sys.modules["torch"].cuda
    streams = vars(_of_thread).setdefault("streams", {})
    if (card := _torch_device.get()) not in streams:
        streams[card] = cuda.Stream(card)
    return cuda.stream(streams[card])


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(value: Table) -> Any:
    """NumPy or PyTorch, whichever holds `value`. Code for both keeps to what they spell alike."""
    return sys.modules["torch"] if is_tensor(value) else np


def cast(values: Any, dtype: Any) -> Any:
    return values.to(dtype) if is_tensor(values) else values.astype(dtype, copy=False)


def to_tensor(array: Any, *, waits: bool = True) -> Any:
    """Unless it `waits`, only the current stream may use the result."""
    import torch

    if is_tensor(array):
        return array
    if array.dtype.name not in _TENSOR_TYPES or not array.dtype.isnative:
        array = array.astype(float_type(array))
    tensor = torch.from_numpy(np.require(array, requirements=("C_CONTIGUOUS", "WRITEABLE")))
    if waits or not _is_on_card():
        return tensor.to(_torch_device.get())
    return tensor.pin_memory().to(_torch_device.get(), non_blocking=True)


def resident(table: Table) -> Table:
    """The table where a solver should keep it: on the device, if one is in use."""
    if not uses_torch():
        return table
    if not sparse.issparse(table):
        return to_tensor(table)
    if not table.has_canonical_format:  # PyTorch assumes sorted, distinct columns in each row
        table = table.copy()
        table.sum_duplicates()
    parts = (
        to_tensor(part)
        for part in (table.indptr.astype(int), table.indices.astype(int), table.data)
    )
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls its CSR tensors a beta
        return sys.modules["torch"].sparse_csr_tensor(*parts, table.shape)


def from_tensor(value: Any) -> Array:
    return np.asarray(value.cpu().numpy()) if is_tensor(value) else value

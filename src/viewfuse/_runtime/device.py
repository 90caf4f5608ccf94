"""Where the heavy products run: on NumPy, or on a PyTorch device."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError, import_extra

# "torch-cpu" runs the GPU code on the CPU, to test it where there is no GPU.
TORCH_DEVICES = {"cuda": "cuda", "torch-cpu": "cpu"}
TASK_PRODUCTS = 2**24  # tuned: enough multiplications to be worth a thread, or a trip to the GPU
GPU_BLOCK_ROWS = 2**16  # bounds the GPU memory that a block takes

_torch_device: ContextVar[str | None] = ContextVar("torch_device", default=None)


@contextmanager
def use_device(device: str) -> Iterator[None]:
    """Run the primitives on "cpu" or "cuda" within this block."""
    if device in TORCH_DEVICES:
        torch = import_extra("torch", "gpu")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError(
                "The device is 'cuda', but PyTorch finds no GPU. Use the device 'cpu', or check "
                "the driver and that PyTorch is a CUDA build."
            )
    token = _torch_device.set(TORCH_DEVICES.get(device))
    try:
        yield
    finally:
        _torch_device.reset(token)


def preferred_block_rows() -> int | None:
    """A GPU is best served by far larger blocks than fit a CPU's cache."""
    return GPU_BLOCK_ROWS if _torch_device.get() == "cuda" else None


def is_worth_torch(products: int) -> bool:
    """Whether so many multiplications go to PyTorch. A few take less time than their transfer."""
    device = _torch_device.get()
    if device == "cuda":
        return products >= TASK_PRODUCTS
    return device == "cpu"


def to_tensor(array: Array) -> Any:
    import torch

    array = np.require(array, requirements=("C_CONTIGUOUS", "WRITEABLE"))
    return torch.from_numpy(array).to(_torch_device.get())


def from_tensor(tensor: Any) -> Array:
    return np.asarray(tensor.cpu().numpy())

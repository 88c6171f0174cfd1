"""Where a network runs, in what precision, and from which random numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sksurvomics.nn._batch import Batch

# torch has one generator per process. Threads take turns with it, and so stay reproducible.
_GENERATOR_LOCK = threading.RLock()
_THREADS_FROM = 2**25  # multiplications in the largest product of a step


def choose_device(device: str | torch.device) -> torch.device:
    """Resolve the ``device`` parameter."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"Unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:1'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPU(s). "
            "Use device='auto' or 'cpu', or install a CUDA build of torch."
        )
    return torch.device(device)


def bfloat16_pays(device: torch.device, module: torch.nn.Module, n_rows: int) -> bool:
    """Whether bfloat16 has been measured to be faster: large products, on a CPU that has it."""
    # A product with a thin matrix waits on memory, not on arithmetic.
    n_weights = sum(p.numel() for p in module.parameters() if p.ndim > 1 and min(p.shape) >= 64)
    large = n_weights >= 250_000 and n_rows >= 128
    return large and device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fits_on(device: torch.device, table: Batch) -> bool:
    """Whether the data can stay on the device, with room left for training."""
    return device.type == "cpu" or table.nbytes < torch.cuda.mem_get_info(device)[0] / 4


@contextmanager
def threads_for(module: torch.nn.Module, table: Batch, n_rows: int) -> Iterator[None]:
    """Train a small network on one thread: waking others costs more than they save."""
    widest = sum(x.shape[1] for x in table.views.values()) * 32  # a frozen projection, say
    largest = max(widest, *(p.numel() for p in module.parameters()))
    before = torch.get_num_threads()
    torch.set_num_threads(before if largest * n_rows >= _THREADS_FROM else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and give the caller's state back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield

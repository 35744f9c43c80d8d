"""Where training runs: CPU or CUDA, in one process or in several under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor

from ehrcommon.errors import UserError


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("PyTorch finds no CUDA device. Use --device cpu, or install PyTorch with CUDA.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def send(tensor: Tensor, beside: Tensor) -> Tensor:
    """Batches and their indices are made on the CPU: on a GPU, each of their sizes would be a wait."""
    if beside.device.type == "cpu":
        return tensor
    return tensor.contiguous().pin_memory().to(beside.device, non_blocking=True)


def take(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors[rows.flatten()]`, with a faster backward pass."""
    return vectors.index_select(0, send(rows.flatten(), vectors))


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 needs no loss scaling. A CPU, or a card too old for it, stays in float32."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextmanager
def seeded(*causes: int) -> Iterator[None]:
    """Random numbers that follow from `causes` alone, and leave the caller's own stream as it was."""
    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(int(np.random.SeedSequence([len(causes), *causes]).generate_state(1)[0]))
        yield


def launched_processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank_and_processes() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if launched_processes() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()

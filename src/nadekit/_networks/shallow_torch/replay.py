"""A training step is a hundred small launches, which a CUDA graph turns into one."""

import threading
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_RECORDING = threading.Lock()


class Replayed:
    """Calls `work`, whose arguments keep their shapes and which never waits for the device.

    The first call runs as usual, and compiles what it needs. Later ones replay a recording, each
    overwriting the last one's result.
    """

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self.work = work
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Tensor) -> Tensor:
        if not arguments[0].is_cuda:
            return self.work(*arguments)
        with torch.cuda.device_of(arguments[0]):
            if self.graph is None:
                return self._run_and_record(arguments)
            for kept, given in zip(self.arguments, arguments, strict=True):
                kept.copy_(given)
            self.graph.replay()
        return self.result

    def _run_and_record(self, arguments: tuple[Tensor, ...]) -> Tensor:
        self.arguments = [it.clone() for it in arguments]
        graph, stream = torch.cuda.CUDAGraph(), _side_stream(arguments[0].device)
        with _RECORDING:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                first = self.work(*self.arguments)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.result = self.work(*self.arguments)
        self.graph = graph
        return first.clone()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all recordings, because cuBLAS keeps a workspace for every stream it has seen."""
    return torch.cuda.Stream(device)

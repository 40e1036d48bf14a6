"""Times calls that queue work on PyTorch's current stream."""

import time
from collections.abc import Callable

import torch

Call = Callable[[], object]


def recorded(call: Call, count: int = 1) -> Call:
    """Replays that many calls as one CUDA graph."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(count):
            call()
    replay: Call = graph.replay
    return replay


def seconds_each(call: Call, count: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count

"""Two processes under DistributedDataParallel, against one. This file is also theirs."""

import os
import subprocess
import sys

import torch
from torch import distributed, nn

import portafilter
import portafilter.torch as pf


def train(device, rank=None):
    """Each rank takes half of the batch."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Tanh(), nn.Conv2d(4, 4, 1, groups=4))
    data = torch.randn(3, 4, 2, 6, 6).to(device, torch.float64)
    step = model.to(device, torch.float64)
    if rank is not None:
        step = nn.parallel.DistributedDataParallel(pf.convert(model))
        data = data.chunk(2, dim=1)[rank]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in data:
        optimizer.zero_grad()
        step(batch).square().mean().backward()
        optimizer.step()
    return model.state_dict()


def test_two_processes_match_one(device, tmp_path, problems):
    tuning_file = tmp_path / "tuning.pb"
    settings = {"GLOO_SOCKET_IFNAME": "lo", "PORTAFILTER_TUNING_FILE": str(tuning_file)}
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, device, str(rank), tmp_path],
            env=os.environ | settings,
        )
        for rank in range(2)
    ]
    try:
        expected = train(device)
        assert [worker.wait(120) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    # Each of 2 ranks runs 3 steps of 2 layers, forward and backward.
    assert len(problems()) == 2 * 3 * 2 * 2
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)

    if device == "cuda":
        portafilter.set_tuning_file(tuning_file)
        try:
            model = pf.convert(nn.Conv2d(2, 4, 3).to(device, torch.float64))
            model(torch.ones(2, 2, 6, 6).to(model.weight)).sum().backward()
        finally:
            portafilter.set_tuning_file(None)
        assert ["source=record" in line for line in problems()] == [True, True]


if __name__ == "__main__":
    device, rank, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    # Converted modules would leave CPU tensors to PyTorch.
    pf._convert._is_ours = lambda x: True
    portafilter.set_log_verbosity(1)
    torch.backends.cudnn.benchmark = True
    store = f"file://{folder}/store"
    distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    torch.save(train(device, rank), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()

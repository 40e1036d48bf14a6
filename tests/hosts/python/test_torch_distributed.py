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


class Layers(nn.Sequential):
    """Under DistributedDataParallel, Dynamo skips PyTorch's own `forward`."""

    def forward(self, x):
        return super().forward(x)


def train_compiled(device, rank=None):
    """The last filter fills a bucket, so Dynamo cuts the graph in two."""
    torch.manual_seed(0)
    model = Layers(
        nn.Conv2d(2, 8, 3),
        nn.InstanceNorm2d(8, affine=True),
        nn.ReLU(),
        nn.Conv2d(8, 1100, 4),
    )
    batch = torch.randn(4, 2, 6, 6).to(device, torch.float64)
    step = model.to(device, torch.float64)
    if rank is not None:
        shared = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
        step, batch = pf.compile(shared, cpu=True), batch.chunk(2)[rank]
    step(batch).square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]


def run_two(trainer, device, folder):
    """Returns what one process gives, and what each of two does."""
    tuning_file = folder / "tuning.pb"
    settings = {"GLOO_SOCKET_IFNAME": "lo", "PORTAFILTER_TUNING_FILE": str(tuning_file)}
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, device, str(rank), folder, trainer.__name__],
            env=os.environ | settings,
        )
        for rank in range(2)
    ]
    try:
        expected = trainer(device)
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return expected, [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_two_compiled_processes_match_one(device, tmp_path, problems):
    expected, results = run_two(train_compiled, device, tmp_path)
    assert len(problems()) == 2 * 2 * 2
    torch.testing.assert_close(results, [expected] * 2)


def test_two_processes_match_one(device, tmp_path, problems):
    expected, results = run_two(train, device, tmp_path)
    # Each of 2 ranks runs 3 steps of 2 layers, forward and backward.
    assert len(problems()) == 2 * 3 * 2 * 2
    torch.testing.assert_close(results, [expected] * 2)

    if device == "cuda":
        portafilter.set_tuning_file(tmp_path / "tuning.pb")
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
    torch.save(globals()[sys.argv[4]](device, rank), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()

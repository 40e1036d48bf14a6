"""Training Caffe2 nets, against PyTorch's autograd and optimizers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import EXACT, integers

from portafilter import Adam, Error, Net, NetBuilder, Sgd

SHAPES = {"w": (8, 3, 3, 3), "scale": (8,), "bias": (8,), "fc_w": (5, 8), "fc_b": (5,)}


def first_weights():
    random = np.random.default_rng(0)
    weights = {
        name: random.standard_normal(shape, np.float32) / 2
        for name, shape in SHAPES.items()
    }
    return weights | {"mean": np.zeros(8, np.float32), "var": np.ones(8, np.float32)}


def classifier():
    """As Caffe2's model helpers write one."""
    net = NetBuilder()
    net.op("Conv", "data", "w", output="a", kernel=3, pad=1)
    outputs = ["b", "mean", "var", "saved_mean", "saved_inv_std"]
    net.op("SpatialBN", "a", "scale", "bias", "mean", "var", output=outputs, is_test=0)
    net.op("Relu", "b", output="b")
    logits = net.op("FC", net.op("AveragePool", "b", global_pooling=1), "fc_w", "fc_b")
    chances = net.op("Softmax", logits)
    net.op("Accuracy", chances, "label", output="accuracy")
    net.op("AveragedLoss", net.op("LabelCrossEntropy", chances, "label"), output="loss")
    return net.text("loss", "accuracy").encode()


def load(device, weights=None):
    return Net.load(
        classifier(), weights=weights or first_weights(), device=device, op_args=EXACT
    )


def batch(seed):
    random = np.random.default_rng(seed)
    return {
        "data": random.standard_normal((6, 3, 7, 7), np.float32),
        "label": random.integers(0, 5, 6, np.int32),
    }


def torch_loss(weights, data, label):
    x = F.conv2d(torch.from_numpy(data), weights["w"], padding=1)
    x = F.batch_norm(x, None, None, weights["scale"], weights["bias"], True).relu()
    logits = F.linear(x.mean((2, 3)), weights["fc_w"], weights["fc_b"])
    return F.cross_entropy(logits, torch.from_numpy(label).long())


def torch_weights():
    return {
        name: torch.tensor(first_weights()[name], requires_grad=True) for name in SHAPES
    }


def run_one(device, kind, *inputs, outputs=1, **arguments):
    feed = {f"in{i}": np.asarray(value) for i, value in enumerate(inputs)}
    builder, names = NetBuilder(), [f"out{i}" for i in range(outputs)]
    builder.op(kind, *feed, output=names, **arguments)
    return list(builder.build(*names, device=device).run(feed).values())


def test_gradients(device):
    weights = torch_weights()
    torch_loss(weights, **batch(0)).backward()
    results = load(device).gradient("loss").run(batch(0))
    assert set(results) == {"loss"} | {f"{name}_grad" for name in SHAPES}
    for name, weight in weights.items():
        np.testing.assert_allclose(results[f"{name}_grad"], weight.grad, atol=2e-6)
    assert load(device).gradient("loss", ["fc_b"]).outputs == ("loss", "fc_b_grad")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Sgd(0.1), lambda p: torch.optim.SGD(p, 0.1)),
        (
            Sgd(0.1, 0.9, weight_decay=0.1),
            lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1),
        ),
        (
            Sgd(0.1, 0.5, nesterov=True),
            lambda p: torch.optim.SGD(p, 0.1, 0.5, nesterov=True),
        ),
        (Adam(0.02, epsilon=1e-12), lambda p: torch.optim.Adam(p, 0.02, eps=1e-12)),
    ],
    ids=["plain", "momentum", "nesterov", "adam"],
)
def test_the_loss_follows_pytorchs(ours, theirs, device):
    net, weights = load(device).training("loss", ours), torch_weights()
    optimizer = theirs(weights.values())
    for step in range(12):
        optimizer.zero_grad()
        loss = torch_loss(weights, **batch(step % 3))
        loss.backward()
        optimizer.step()
        assert net.run(batch(step % 3))["loss"] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize(("precision", "error"), [(None, 1e-5), ("bfloat16", 3e-2)])
def test_an_example_puts_both_directions_in_the_nets_precision(
    device, problems, precision, error
):
    options = {"weights": first_weights(), "device": device, "op_args": EXACT}
    net = Net.load(classifier(), precision=precision, **options)
    smaller = {name: value[:2] for name, value in batch(1).items()}
    weights = torch_weights()
    torch_loss(weights, **batch(0)).backward()
    gradient = net.gradient("loss", example=smaller)
    results = gradient.run(batch(0))
    for name, weight in weights.items():
        assert results[f"{name}_grad"].dtype == np.float32
        difference = np.linalg.norm(results[f"{name}_grad"] - weight.grad.numpy())
        assert difference < error * weight.grad.norm()
    lines = [line for line in problems() if "wgrad" in line and "f3x3" in line]
    forms = {" ".join(line.split()[1:3]) for line in lines}
    assert forms == {"bf16 nhwc" if precision else "f32 nhwc"}
    profile = str(gradient.profile(batch(0)))
    assert all((op in profile) == bool(precision) for op in ("FusedNormG", "FusedConv"))

    trainer = net.training("loss", Sgd(0.1, 0.9), example=smaller)
    losses = [trainer.run(batch(0))["loss"] for _ in range(10)]
    assert losses[-1] < 0.8 * losses[0]
    with pytest.raises(Error, match="with that example.*label"):
        net.gradient("loss", example={"data": smaller["data"]})


def test_a_run_may_give_the_rate(device):
    net = load(device).training("loss", Sgd(0.1))
    losses = [
        float(net.run(batch(0), learning_rate=np.array(rate, np.float32))["loss"])
        for rate in (0, 0, 0.1, 0)
    ]
    assert losses[0] == pytest.approx(losses[2]) and losses[3] < losses[2] - 1e-3


def test_training_resumes_from_what_is_saved(device, tmp_path):
    source = load(device)
    before = source.run(batch(9))["loss"]
    net = source.training("loss", Adam(0.05))
    for step in range(4):
        net.run(batch(step))
    net.save(tmp_path / "step")
    net.save_weights(tmp_path / "weights")
    net.save_init_net(tmp_path / "init")
    resumed = Net.load(tmp_path / "step", device=device)
    loss = net.run(batch(9))["loss"]
    assert loss != pytest.approx(before) and source.run(batch(9))["loss"] == before
    for again in (
        resumed,
        load(device, tmp_path / "weights"),
        Net.load(classifier(), tmp_path / "init", device=device, op_args=EXACT),
    ):
        assert again.run(batch(9))["loss"] == pytest.approx(loss, rel=1e-5)
    assert resumed.run(batch(8))["loss"] == pytest.approx(
        net.run(batch(8))["loss"], rel=1e-5
    )


def test_an_init_net_holds_each_type_exactly(tmp_path):
    weights = {
        "half": np.float16([0.1]),
        "bytes": np.uint8([255]),
        "long": np.int64([2**62 + 1]),
    }
    builder = NetBuilder()
    copies = [builder.op("Copy", builder.weight(v, k)) for k, v in weights.items()]
    builder.build(*copies, device="cpu").save_init_net(tmp_path / "init")
    again = Net.load(builder.text(*copies).encode(), tmp_path / "init", device="cpu")
    for ours, right in zip(again.run().values(), weights.values(), strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)
    wide = builder.build(
        builder.op("Copy", builder.weight(np.float64([0.1]))), device="cpu"
    )
    with pytest.raises(Error, match="only float32"):
        wide.save_init_net(tmp_path / "init")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("los", Sgd(0.1)), "did you mean 'loss'"),
        (("loss", Sgd(0.1), ["ww"]), "no input 'ww'"),
        (("loss", Sgd(0.1), ["w", "mean"]), "no gradient flows to 'mean'"),
        (("loss", Sgd(-1)), "learning rate is -1"),
        (("loss", Sgd(0.1, momentum=1)), "momentum is 1"),
        (("loss", Adam(beta2=1)), "'beta2' is 1"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(Error, match=message):
        load("cpu").training(*arguments)


def test_a_bad_label_stops_the_step_before_the_parameters(device):
    net = load(device).training("loss", Sgd(0.1))
    with pytest.raises(Error, match="label of row 0 is 5"):
        net.run(batch(0) | {"label": np.full(6, 5, np.int32)})
    assert net.run(batch(0))["loss"] == pytest.approx(
        load(device).run(batch(0))["loss"]
    )


def test_a_stock_step_counts_and_decays(device):
    init, step = NetBuilder(), NetBuilder()
    init.op("CreateMutex", output="mutex")
    init.op("ConstantFill", output="iter", shape=[1], value=0, dtype=10)
    init.op("ConstantFill", output="ONE", shape=[1], value=1.0)
    init.op("ConstantFill", output="w", shape=[1], value=0.0)
    step.op("AtomicIter", "mutex", "iter", output="iter")
    rate = step.op(
        "LearningRate", "iter", base_lr=-8.0, policy="step", stepsize=2, gamma=0.5
    )
    step.op("WeightedSum", "w", "ONE", "grad", rate, output="w")
    net = Net.load(step.text("w").encode(), init.text().encode(), device=device)
    assert [net.run(grad=np.float32([1]))["w"][0] for _ in range(5)] == [
        -8,
        -12,
        -16,
        -18,
        -20,
    ]


@pytest.mark.parametrize(
    ("arguments", "factors"),
    [
        ({"policy": "fixed"}, [1, 1, 1]),
        ({"policy": "exp", "gamma": 0.5}, [1, 1 / 8, 1 / 128]),
        ({"policy": "inv", "gamma": 1.0, "power": 2.0}, [1, 1 / 16, 1 / 64]),
        ({"policy": "poly", "max_iter": 6, "power": 2.0}, [1, 1 / 4, 0]),
        (
            {"policy": "linearWarmup", "num_iter": 6, "start_multiplier": 0.5},
            [0.5, 0.75, 1],
        ),
        (
            {"policy": "constantWarmup", "num_iter": 7, "multiplier": 0.25},
            [0.25, 0.25, 1],
        ),
    ],
)
def test_schedules(arguments, factors, device):
    for count, factor in zip((0, 3, 7), factors, strict=True):
        (rate,) = run_one(
            device, "LearningRate", np.int64([count]), base_lr=2.0, **arguments
        )
        assert rate == 2 * factor


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_distances_and_their_gradients(dtype, device):
    x, y = (integers(300, 7, 61, seed=seed, dtype=dtype) for seed in (0, 1))
    slope = integers(300, seed=2, dtype=dtype)
    (distance,) = run_one(device, "SquaredL2Distance", x, y)
    assert np.array_equal(
        distance, (np.square(x - y).sum((1, 2), np.float64) / 2).astype(dtype)
    )
    dx, dy = run_one(device, "SquaredL2DistanceGradient", x, y, slope, outputs=2)
    assert np.array_equal(dx, (x - y) * slope[:, None, None]) and np.array_equal(
        dy, -dx
    )


@pytest.mark.parametrize("top_k", [1, 300])
def test_accuracy_breaks_ties_by_position(top_k, device):
    scores = integers(2048, 1000)
    labels = np.random.default_rng(1).integers(0, 12, 2048, np.int32)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :top_k]
    (accuracy,) = run_one(device, "Accuracy", scores, labels, top_k=top_k)
    assert 0 < accuracy == (best == labels[:, None]).any(1).mean()
    assert run_one(device, "Accuracy", scores * np.nan, labels, top_k=top_k) == [0]

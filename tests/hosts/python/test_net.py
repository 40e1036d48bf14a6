import copy
import gc
import json
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import portafilter

NET = (
    b"""op { type: "Conv" input: ["X", "W"] output: "Y" arg { name: "kernel" i: 2 } }"""
)
INIT = b"""op { type: "GivenTensorFill" output: "W"
  arg { name: "shape" ints: [1, 1, 2, 2] } arg { name: "values" floats: [1, -1, 2, 0] } }"""
IMAGE = np.float32([[[[3, 1, 4], [1, 5, 9], [2, 6, 5]]]])
RESULT = [[[[4, 7], [0, 8]]]]

RUN_NET = f"""
import sys, numpy, portafilter
net = portafilter.Net.load({NET!r}, {INIT!r}, device=sys.argv[1])
assert net.run(X=numpy.float32({IMAGE.tolist()}))["Y"].tolist() == {RESULT}
assert "torch" not in sys.modules
print(net.device)
"""


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def identity(device):
    builder = portafilter.NetBuilder()
    builder.op("Transpose", builder.op("Transpose", "X"), output="Y")
    return builder.build(device=device)


def test_loads_files(tmp_path, device):
    (tmp_path / "net").write_bytes(NET)
    (tmp_path / "init").write_bytes(INIT)
    net = portafilter.Net.load(tmp_path / "net", str(tmp_path / "init"), device=device)
    assert (net.inputs, net.outputs) == (("X",), ("Y",))
    first = net.run({"X": IMAGE})["Y"]
    second = net.run(X=2 * IMAGE)["Y"]
    assert isinstance(first, np.ndarray) and first.dtype == np.float32
    assert first.tolist() == RESULT
    assert (second / 2).tolist() == RESULT


def test_loads_weights_from_a_file(tmp_path, device):
    entry = {"dtype": "F32", "shape": [1, 1, 2, 2], "data_offsets": [0, 16]}
    header = json.dumps({"W": entry}).encode()
    values = np.float32([2, -2, 4, 0]).tobytes()
    path = tmp_path / "weights.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + values)
    for weights, init in [(path, None), (str(path), INIT)]:
        net = portafilter.Net.load(NET, init, weights=weights, device=device)
        assert (net.run(X=IMAGE)["Y"] / 2).tolist() == RESULT
    path.write_bytes(b"no tensors")
    with pytest.raises(portafilter.Error, match=path.name):
        portafilter.Net.load(NET, weights=path, device=device)


@pytest.mark.parametrize(
    ("names", "rounded"),
    [
        (("float16", "f16", "F16"), 1 + 2**-10),
        (("bfloat16", "bf16"), 1),
        (("float32", "f32"), 1 + 2**-10 + 2**-20),
    ],
)
def test_a_precision_has_a_long_and_a_short_name(names, rounded):
    x = np.full((1, 1, 2, 2), 1 + 2**-10 + 2**-20, "f4")
    weights = {"W": np.float32([[[[1, 0], [0, 0]]]])}
    for name in names:
        net = portafilter.Net.load(NET, weights=weights, device="cpu", precision=name)
        assert net.run(X=x)["Y"].item() == rounded


def test_needs_no_pytorch(device):
    result = python(RUN_NET, device)
    assert result.stdout.startswith(device), result.stderr


def test_auto_says_when_it_takes_the_cpu():
    result = python(RUN_NET, "auto", CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "cpu\n", result.stderr
    assert result.stderr.count("running on the CPU: ") == 1
    assert "Error: " in python(RUN_NET, "cuda", CUDA_VISIBLE_DEVICES="").stderr


def test_finds_cudnn_in_a_pip_wheel(tmp_path):
    name = f"nvidia_cudnn_cu{portafilter._capi.cuda_major()}"
    (tmp_path / f"{name}-9.dist-info").mkdir()
    (tmp_path / f"{name}-9.dist-info/METADATA").write_text(f"Name: {name}\n")
    library = tmp_path / "nvidia/cudnn/lib/libcudnn.so.9"
    library.parent.mkdir(parents=True)
    compiler = ["cc", "-shared", "-xc", os.devnull, "-Wl,-soname,libcudnn.so.9"]
    subprocess.run([*compiler, "-o", library], check=True)
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{RUN_NET}"
    code += "print(open('/proc/self/maps').read())"
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    assert str(library) in python(code, "auto", CUDNN_PATH="", **no_gpu).stdout
    chosen = python(code, "auto", CUDNN_PATH=str(tmp_path / "other"), **no_gpu).stdout
    assert chosen.startswith("cpu") and str(library) not in chosen


def test_takes_arrays_however_they_lie(device):
    net = portafilter.Net.load(NET, INIT, device=device)
    records = np.zeros(IMAGE.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = IMAGE
    for array in [
        np.asfortranarray(IMAGE),
        IMAGE[..., ::-1].copy()[..., ::-1],
        np.frombuffer(b"." + IMAGE.tobytes(), "f4", offset=1).reshape(IMAGE.shape),
        IMAGE.astype(">f4"),
        records["value"],
    ]:
        assert net.run(X=array)["Y"].tolist() == RESULT


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_keeps_every_type(device, shape):
    net = identity(device)
    for dtype in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "?"]:
        x = np.arange(1, 1 + np.prod(shape)).astype(dtype).reshape(shape)
        np.testing.assert_array_equal(net.run(X=x)["Y"], x, strict=True)


def test_exchanges_tensors_through_dlpack(device):
    net = identity(device)
    x = torch.randn(4, 6, device=device).bfloat16()[1:, ::2].t()
    y = net.run(X=x)["Y"]
    assert (y.shape, y.dtype, y.device) == ((3, 3), "bfloat16", net.device)
    np.testing.assert_array_equal(y.numpy(), x.float().cpu().numpy(), strict=True)
    assert torch.equal(torch.from_dlpack(net.run(X=y)["Y"]), x)

    shared, unused, alive = torch.from_dlpack(y), y.__dlpack__(), weakref.ref(y)
    assert shared.data_ptr() == torch.from_dlpack(y).data_ptr()
    del y, net, unused
    gc.collect()
    assert alive() is not None and torch.equal(shared, x)
    del shared
    assert alive() is None


def test_waits_for_the_producers_stream(gpu):
    net = identity(gpu)
    x = torch.zeros(4, device=gpu)
    net.run(X=x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert net.run(X=x.fill_(1))["Y"].numpy().tolist() == [1] * 4


def test_threads_share_a_net(device):
    net = portafilter.Net.load(NET, INIT, device=device)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda k: net.run(X=k * IMAGE)["Y"] / k, range(1, 200))
        assert all(result.tolist() == RESULT for result in results)


def test_threads_share_the_weights_that_a_net_updates(device):
    builder = portafilter.NetBuilder()
    builder.op("Add", builder.weight(np.zeros(1, "f4"), "count"), "x", output="count")
    net = builder.build("count", device=device)
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: net.run(x=np.ones(1, "f4"))["count"], range(200))
        assert sorted(count.item() for count in counts) == list(range(1, 201))


@pytest.mark.parametrize("cuda_graph", [True, False])
def test_replays_unless_told_not_to(device, problems, cuda_graph):
    net = portafilter.Net.load(NET, INIT, device=device, cuda_graph=cuda_graph)
    for k in (1, 2, 3):
        problems()
        y = net.run(X=torch.tensor(k * IMAGE, device=device))["Y"]
        assert (y.numpy() / k).tolist() == RESULT
    # A replay runs no host code, so the convolution logs nothing.
    assert len(problems()) == (0 if cuda_graph and device == "cuda" else 1)


def test_a_built_net_matches_pytorch(device):
    x, w, b, up = (
        torch.randn(shape) for shape in [(2, 4, 6, 6), (6, 2, 3, 3), 6, (6, 1, 2, 2)]
    )
    builder = portafilter.NetBuilder()
    odd = 'é "\\\n'
    weights = builder.weight(w.numpy()), builder.weight(b)
    builder.op("Conv", "x", *weights, kernel=3, pads=[1] * 4, group=2, output=odd)
    leaky = builder.op("LeakyRelu", odd, alpha=2)
    y = builder.op("ConvTranspose", leaky, builder.weight(up), kernel=2, stride=2)
    net = builder.build(odd, y, device=device, op_args={"enable_tensor_core": False})
    outputs = net.run(x=x.numpy())

    inner = torch.conv2d(x, w, b, padding=1, groups=2)
    last = torch.conv_transpose2d(
        torch.nn.functional.leaky_relu(inner, 2), up, stride=2
    )
    assert list(outputs) == [odd, y]
    torch.testing.assert_close(torch.from_numpy(outputs[odd]), inner)
    torch.testing.assert_close(torch.from_numpy(outputs[y]), last, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "problem", "tolerance"),
    [
        ({"optimize": False}, "fprop f32 nchw", 1e-5),
        ({}, "fprop+bias+relu f32", 1e-5),
        ({"precision": "float16"}, "fprop+bias+relu f16", 2e-2),
    ],
)
def test_optimizes_for_any_batch_size(device, problems, options, problem, tolerance):
    w, scale, bias = torch.randn(8, 4, 1, 1), torch.rand(8), torch.randn(8)
    builder = portafilter.NetBuilder()
    y = builder.op("Conv", "x", builder.weight(w, "w"), kernel=1, enable_tensor_core=0)
    y = builder.op("AffineChannel", y, builder.weight(scale), builder.weight(bias))
    builder.op("Relu", y, output="y")
    net = builder.build(device=device, **options)

    def check(batch, **stand_in):
        x = torch.randn(batch, 4, 3, 3)
        linear = torch.conv2d(x, stand_in.get("w", w)) * scale[:, None, None]
        actual = torch.from_dlpack(net.run(x=x, **stand_in)["y"]).cpu()
        expected = (linear + bias[:, None, None]).relu()
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
        return problems()[0]

    assert check(1).startswith(problem)
    check(2, w=-w)
    with pytest.raises(portafilter.Error, match="input channels"):
        net.run(x=np.ones((1, 5, 3, 3), "f4"))
    assert check(3).startswith(problem)


def test_errors_name_their_cause():
    net = portafilter.Net.load(NET, INIT, device="cpu")
    builder = portafilter.NetBuilder()
    with pytest.raises(portafilter.Error, match="no input 'x'; it has 'X'") as error:
        net.run(x=IMAGE)
    assert pickle.loads(pickle.dumps(error.value)).code == "not_found"
    load = portafilter.Net.load
    for kind, words, action in [
        (portafilter.Error, "same type", lambda: net.run(X=IMAGE.astype("f8"))),
        (portafilter.Error, "init net: the file is empty", lambda: load(NET, b"")),
        (portafilter.Error, "op_args", lambda: load(NET, op_args={"nonsense": 1})),
        (portafilter.Error, "unknown operator", lambda: builder.op("Cnov")),
        (FileNotFoundError, "absent", lambda: load("absent.pb")),
        (FileNotFoundError, "absent", lambda: load(NET, weights="absent.st")),
        (TypeError, "mapping or a path", lambda: load(NET, weights=[IMAGE])),
        (TypeError, "Net.load", lambda: portafilter.Net("net.pb", "init.pb")),
        (ValueError, "expected 'auto'", lambda: load(NET, device="gpu")),
        (ValueError, "precision", lambda: load(NET, precision="half")),
        (TypeError, "by name", lambda: net.run(IMAGE)),
        (TypeError, "not list", lambda: net.run(X=[1])),
        (TypeError, "complex64", lambda: net.run(X=IMAGE * 1j)),
        (TypeError, "cannot be copied", lambda: copy.deepcopy(net)),
        (TypeError, "mean 'kernel'", lambda: builder.op("Conv", kernal=3)),
        (TypeError, "argument 'group'", lambda: builder.op("Conv", group=1.5)),
        (TypeError, "weight()", lambda: builder.op("Relu", IMAGE)),
    ]:
        with pytest.raises(kind, match=words):
            action()
    assert builder.text() == ""
    assert net.run(X=IMAGE)["Y"].tolist() == RESULT

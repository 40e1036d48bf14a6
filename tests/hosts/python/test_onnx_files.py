"""Reading ONNX files, saving and profiling nets, and the wheel's command."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_models import integers, model_of, on_onnxruntime, one_node

import portafilter
from portafilter import Error, Net

X = integers(2, 3, 9, 7)


def layer(dtype=np.float32, name="float"):
    return model_of(
        f"""layer ({name}[n, 3, h, w] x) => ({name}[n, 8, h, w] y) {{
          c = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
          y = Relu (c)
        }}""",
        filters=integers(8, 3, 3, 3, seed=1, dtype=dtype),
        bias=integers(8, seed=2, dtype=dtype),
    )


(RIGHT,) = on_onnxruntime(layer(), {"x": X})


def load(model, **options):
    return Net.load(model.SerializeToString(), **{"device": "cpu"} | options)


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in a file beside it."""
    path = tmp_path / "folder/model.onnx"
    path.parent.mkdir()
    onnx.save(
        layer(), path, save_as_external_data=True, location="w.bin", size_threshold=0
    )
    return path


def edit_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    entries = model.graph.initializer[0].external_data
    next(entry for entry in entries if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())


def command(*arguments):
    line = [sys.executable, "-m", "portafilter", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def test_the_content_tells_the_format(tmp_path, device):
    path = tmp_path / "predict_net.pbtxt"
    path.write_bytes(layer().SerializeToString())
    net = Net.load(path, device=device)
    assert (net.inputs, net.outputs) == (("x",), ("y",))
    for x in (X, integers(1, 3, 4, 20), X):
        assert np.array_equal(net.run(x=x)["y"], *on_onnxruntime(layer(), {"x": x}))


def test_sixteen_bit_models(device):
    import ml_dtypes
    import torch

    half = load(layer(np.float16, "float16"), device=device)
    result = half.run(x=X.astype(np.float16))["y"]
    assert result.dtype == np.float16 and np.array_equal(result, RIGHT)
    brain = load(layer(ml_dtypes.bfloat16, "bfloat16"), device=device)
    result = torch.from_dlpack(brain.run(x=torch.from_numpy(X).bfloat16())["y"])
    assert result.dtype == torch.bfloat16 and result.tolist() == RIGHT.tolist()


@pytest.mark.parametrize(
    ("x", "message"),
    [(X.astype(np.float64), "float64"), (X[0], "'x'"), (integers(2, 4, 9, 7), "'x'")],
)
def test_an_input_must_be_as_declared(x, message):
    with pytest.raises(Error, match=message):
        load(layer()).run(x=x)


def test_one_message_lists_what_is_lacking():
    model = model_of("""g (float[4] x) => (float[4] y) {
      a = Tan (x)
      b = Tan (a)
      c = other.Custom (b)
      y = Hardmax (c) }""")
    with pytest.raises(
        Error, match=r"Hardmax, Tan \(2 nodes\), other.Custom.*Provider"
    ):
        load(model)


def test_an_unknown_attribute_is_refused_by_name():
    with pytest.raises(Error, match="Relu.*attribute 'leak'"):
        load(one_node("Relu", X, leak=0.5)[0])


def test_a_later_opset_is_refused():
    with pytest.raises(Error, match="opset 99"):
        load(one_node("Relu", X, opset=99)[0])


def test_every_truncation_is_named(tmp_path):
    path = tmp_path / "cut.onnx"
    model = layer()
    del model.opset_import[1]
    whole = model.SerializeToString()
    for size in range(3, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(Error, match="truncated"):
            Net.load(path, device="cpu")


def test_sizes_are_checked_before_memory_is_taken():
    model = layer()
    model.graph.initializer[0].dims[0] = 1 << 40
    with pytest.raises(Error, match="initializer 'filters'") as caught:
        load(model)
    assert caught.value.code == "invalid_argument"


def test_external_weights(external, monkeypatch):
    assert np.array_equal(Net.load(external, device="cpu").run(x=X)["y"], RIGHT)
    monkeypatch.chdir(external.parent)
    assert np.array_equal(Net.load(external.name, device="cpu").run(x=X)["y"], RIGHT)
    with pytest.raises(Error, match="w.bin"):
        Net.load(external.read_bytes(), device="cpu")


def test_a_missing_or_short_weight_file_is_named(external):
    weights = external.with_name("w.bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(Error, match="w.bin"):
        Net.load(external, device="cpu")
    weights.unlink()
    with pytest.raises(Error, match="w.bin"):
        Net.load(external, device="cpu")


@pytest.mark.parametrize("location", ["../w.bin", "{outside}", "a/../../w.bin", "link"])
def test_weights_stay_in_the_folder(external, tmp_path, location):
    outside = tmp_path / "w.bin"
    outside.write_bytes(external.with_name("w.bin").read_bytes())
    external.with_name("link").symlink_to(outside)
    edit_entry(external, "location", location.format(outside=outside))
    with pytest.raises(Error, match="folder"):
        Net.load(external, device="cpu")


@pytest.mark.parametrize(
    ("key", "value"), [("offset", "-4"), ("offset", str(1 << 62)), ("length", "4")]
)
def test_a_wrong_range_of_a_weight_file_is_refused(external, key, value):
    edit_entry(external, key, value)
    with pytest.raises(Error, match="initializer 'filters'"):
        Net.load(external, device="cpu")


def test_what_is_saved_loads(tmp_path, device):
    net, path, weights = load(layer(), device=device), tmp_path / "n", tmp_path / "w"
    net.save(path)
    assert np.array_equal(Net.load(path, device=device).run(x=X)["y"], RIGHT)
    net.save(path, weights)
    again = Net.load(path, weights=weights, device=device)
    assert np.array_equal(again.run(x=X)["y"], RIGHT)
    with pytest.raises(Error, match="both"):
        net.save(path, path)


def test_saving_keeps_the_state(tmp_path, device):
    builder = portafilter.NetBuilder()
    total = builder.weight(np.float32([1, 2]), "total")
    net = builder.build(builder.op("Add", total, "x", output=total), device=device)
    step = np.float32([10, 20])
    net.run(x=step)
    net.profile(x=step)
    net.save(tmp_path / "net")
    again = Net.load(tmp_path / "net", device=device)
    assert again.run(x=step)["total"].tolist() == [21, 42]


def test_profile(device):
    profile = load(layer(), device=device).profile(x=X)
    (conv,) = (row for row in profile.operators if "Conv" in row.type)
    assert conv.microseconds > 0 and profile.microseconds > 0
    assert "Relu" not in str(profile) and "Whole net" in str(profile)


def test_the_command_runs_optimizes_and_profiles(external, tmp_path):
    x, y, written = tmp_path / "x.npy", tmp_path / "y.safetensors", tmp_path / "fast.pb"
    np.save(x, X)
    flags = ("--net", external, "--input", f"x={x}")
    ran = command("run", *flags, "--device=cpu", "--output", y)
    assert ran.returncode == 0, ran.stderr
    assert y.read_bytes().endswith(RIGHT.tobytes())
    assert "Conv" in command("profile", *flags, "--device=cpu").stdout

    optimized = command("optimize", *flags, "--output", written)
    assert optimized.returncode == 0, optimized.stderr
    net = Net.load(written, device="cpu")
    for other in (X, integers(3, 3, 5, 5)):
        assert np.array_equal(
            net.run(x=other)["y"], *on_onnxruntime(layer(), {"x": other})
        )

    external.write_bytes(external.read_bytes()[:50])
    refused = command("run", *flags, "--device=cpu")
    assert (
        refused.returncode == 1
        and f"{external}: the ONNX model is truncated" in refused.stderr
    )

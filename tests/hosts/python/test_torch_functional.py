import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import portafilter
import portafilter.torch as pf
from portafilter.torch import _memory_format, _ops

# The function, the shapes of the input and the weight, and other arguments.
LAYERS = [
    ("conv1d", (2, 4, 5), (2, 2, 2), {"groups": 2, "padding": "same", "dilation": 3}),
    ("conv2d", (2, 2, 4, 3), (3, 2, 2, 2), {"stride": (2, 1), "padding": (0, 1)}),
    ("conv2d", (2, 3, 3), (2, 1, 3, 3), {"padding": 1, "groups": 2}),
    ("conv3d", (1, 2, 2, 3, 2), (2, 2, 1, 2, 2), {"padding": "valid"}),
    ("conv_transpose1d", (2, 2, 3), (2, 3, 2), {"stride": 2, "output_padding": 1}),
    ("conv_transpose2d", (1, 4, 2, 3), (4, 1, 3, 2), {"groups": 2, "padding": (1, 0)}),
    ("conv_transpose3d", (1, 2, 2, 1, 2), (2, 2, 1, 2, 2), {"dilation": [2]}),
]
each_layer = pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer[0])
each_format = pytest.mark.parametrize("channels_last", [False, True])


def make(layer, device, channels_last=False, dtype=torch.float64):
    """Our function and PyTorch's, and the input, weight and bias."""
    name, x_shape, w_shape, options = layer
    groups = options.get("groups", 1)
    outputs = w_shape[1] * groups if "transpose" in name else w_shape[0]
    x, w, b = (
        torch.randn(shape, device=device, dtype=dtype)
        for shape in (x_shape, w_shape, [outputs])
    )
    if channels_last:
        w = w.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)
    return (
        lambda *tensors: getattr(pf, name)(*tensors, **options),
        lambda *tensors: getattr(functional, name)(*tensors, **options),
        [t.requires_grad_() for t in (x, w, b)],
    )


def with_gradients(function, tensors):
    y = function(*tensors)
    return [y, *torch.autograd.grad(y.square().sum(), tensors)]


@each_layer
@each_format
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_first_and_second_derivatives(layer, device, channels_last):
    ours, theirs, tensors = make(layer, device, channels_last)
    assert_close(with_gradients(ours, tensors), with_gradients(theirs, tensors))
    # A GPU may add a filter's gradient up in any order.
    options = {"nondet_tol": 1e-12, "fast_mode": device != "cpu"}
    assert torch.autograd.gradcheck(ours, tensors, **options)
    assert torch.autograd.gradgradcheck(ours, tensors, **options)


@each_layer
@each_format
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_call_without_gradients_gives_the_same(layer, device, channels_last):
    ours, _, tensors = make(layer, device, channels_last, torch.float32)
    with torch.no_grad():
        y = ours(*tensors)
    assert not y.requires_grad
    assert_close(y, ours(*tensors).detach(), check_stride=True)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("last", [(), (0,), (1,), (0, 1)])
def test_the_quick_kernel_reads_its_geometry_and_the_format(channels, last):
    x, w = (
        t.mT.contiguous().mT if i in last else t
        for i, t in enumerate(
            [torch.randn(2, channels, 9), torch.randn(4, channels, 3)]
        )
    )
    text = _ops.geometry_text((2,), (1,), (3,), ((2,), False, (0,), 1))
    y = _ops.forward_only(x, w, None, text)
    assert_close(y, functional.conv1d(functional.pad(x, (1, 3)), w, None, 2, 0, 2))
    assert y.is_contiguous() != _memory_format.suggests_channels_last(x, w)
    with pytest.raises(RuntimeError, match="is no geometry"):
        _ops.forward_only(x, w, None, text[:-3])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.xdist_group("compiler")
def test_opcheck(device, transposed):
    # It compares two runs, between which a GPU may change the order of a sum.
    x, w, b, dy = (
        torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)
        for shape in [(2, 4, 5, 5), (4, 2, 3, 3), [4], (2, 4, 5, 5)]
    )
    geometry = [1, 1], [0, 1, 2, 1], [1, 1], transposed, [0, 0], 2, not transposed
    ops = torch.ops.portafilter
    bias = None if transposed else b
    torch.library.opcheck(ops.convolution.default, (x, w, bias, *geometry))
    wanted = True, not transposed, True
    torch.library.opcheck(
        ops.convolution_backward.default, (x, w, dy, *geometry, *wanted)
    )


def test_computes_only_the_gradients_asked_for(device, problems):
    ours, theirs, tensors = make(LAYERS[1], device)
    for index, passes in enumerate(["dgrad", "wgrad", "sum_y"]):
        given = [t.detach().requires_grad_(i == index) for i, t in enumerate(tensors)]
        gradients = [
            torch.autograd.grad(f(*given).sum(), given[index]) for f in (ours, theirs)
        ]
        assert_close(*gradients)
        assert [line.split()[0] for line in problems()] == ["fprop+bias", passes]


@pytest.mark.parametrize("channels", [(1, 1, 3), (4, 4, 3), (4, 1, 3), (4, 4, 1)])
def test_chooses_the_format_as_pytorch_does(device, channels):
    inputs, per_group, kernel = channels
    formats = torch.contiguous_format, torch.channels_last
    for x_format in formats:
        for w_format in formats:
            x = torch.randn(2, inputs, 5, 5, device=device)
            x = x.to(torch.float64, memory_format=x_format)
            w = torch.randn(8, per_group, kernel, kernel, device=device)
            w = w.to(torch.float64, memory_format=w_format)
            y = pf.conv2d(x, w, groups=inputs // per_group)
            assert_close(y, torch.conv2d(x, w, groups=inputs // per_group))
            # On a GPU, PyTorch keeps float64 channels-first.
            last = device == "cpu" and torch.channels_last in (x_format, w_format)
            assert y.is_contiguous(memory_format=formats[last])


def test_takes_any_strides(device):
    def sliced(function):
        return lambda x, w, b: function(
            x[:, 1:, ::2].mT, w.expand(3, -1, -1, -1), b[::2]
        )

    tensors = [
        torch.randn(shape, device=device, requires_grad=True)
        for shape in [(2, 3, 9, 4), (1, 2, 2, 2), [6]]
    ]
    assert_close(
        with_gradients(sliced(pf.conv2d), tensors),
        with_gradients(sliced(torch.conv2d), tensors),
        rtol=1e-5,
        atol=1e-4,
    )


def test_an_empty_batch_has_zero_gradients(device):
    ours, _, tensors = make(("conv2d", (0, 2, 4, 4), (3, 2, 3, 3), {}), device)
    y, dx, dw, db = with_gradients(ours, tensors)
    assert (y.shape, dx.shape) == ((0, 3, 2, 2), (0, 2, 4, 4))
    assert not dw.any() and not db.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(device, dtype):
    ours, _, tensors = make(LAYERS[1], device, dtype=torch.float32)
    with torch.autocast(device, dtype):
        y = ours(*tensors)
        assert ours(*[t.double() for t in tensors]).dtype == torch.float64
    assert_close(y, ours(*[t.to(dtype) for t in tensors]))
    assert torch.autograd.grad(y.sum(), tensors[1])[0].dtype == torch.float32


@pytest.mark.xdist_group("compiler")
def test_autocast_compiles_whole():
    ours, _, tensors = make(LAYERS[1], "cpu", dtype=torch.float32)
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    with torch.autocast("cpu", torch.bfloat16):
        y, expected = compiled(*tensors), ours(*tensors)
    assert y.dtype == torch.bfloat16
    assert_close(y, expected)


def test_a_checkpointed_layer_has_the_same_gradients():
    ours, theirs, tensors = make(LAYERS[5], "cpu")

    def checkpointed(*tensors):
        return checkpoint(ours, *tensors, use_reentrant=False)

    assert_close(with_gradients(checkpointed, tensors), with_gradients(theirs, tensors))


def test_leaves_to_pytorch_what_only_it_knows(problems):
    ours, theirs, (x, w, b) = make(LAYERS[1], "cpu")
    for attempt in [
        lambda f: f(x * 1j, w * 1j, b * 1j),
        lambda f: f(x.long(), w.long(), b.long()),
        lambda f: torch.func.vmap(torch.func.grad(lambda x: f(x, w, b).sum()))(x),
        lambda f: torch.func.jvp(lambda w: f(x, w, b), (w,), (w,)),
        lambda f: torch.fx.symbolic_trace(lambda x, w: f(x, w))(x, w),
        lambda f: f(x.to("meta"), w.to("meta")).shape,
    ]:
        assert_close(attempt(ours), attempt(theirs))
    with torch.autograd.forward_ad.dual_level():
        dual = ours(torch.autograd.forward_ad.make_dual(x, x), w)
        assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, theirs(x, w))
    assert problems() == []
    with torch.device("cpu"), torch.inference_mode():
        ours(x, w, b)
    assert len(problems()) == 1


def test_errors_name_their_cause(device):
    x, w = torch.ones(1, 2, 4, 4, device=device), torch.ones(3, 2, 2, 2, device=device)
    for words, attempt in [
        ("2 input channels", lambda: pf.conv2d(x[:, :1], w)),
        ("same type", lambda: pf.conv2d(x, w.double())),
        ("the bias has shape", lambda: pf.conv2d(x, w, x[0, 0, 0])),
        ("3 or 4 axes", lambda: pf.conv2d(x[0, 0], w)),
        ("one integer, or 2", lambda: pf.conv2d(x, w, stride=(1, 1, 1))),
        ("stride", lambda: pf.conv2d(x, w, stride=0)),
        ("strided", lambda: pf.conv2d(x, w, stride=2, padding="same")),
        ("'valid' or 'same'", lambda: pf.conv2d(x, w, padding="full")),
        ("pad", lambda: pf.conv2d(x, w, padding=-1)),
        ("'group' is 0", lambda: pf.conv2d(x, w, groups=0)),
    ]:
        with pytest.raises(RuntimeError, match=words):
            attempt()
    with pytest.raises(torch.OutOfMemoryError):
        pf.conv2d(x, w, padding=2**22)
    with pytest.raises(ValueError, match="limit"):
        pf.set_workspace_limit(-1)
    assert pf.conv2d(x, w).eq(8).all()


def test_the_kernels_read_the_switches_as_python_does(monkeypatch):
    kernels = pf._kernels

    def switches():
        benchmark, cudnn_only, algorithms, tf32 = (read() for read in kernels._readers)
        deterministic = cudnn_only or algorithms
        wanted = benchmark and not deterministic, deterministic, tf32
        bits = kernels.SEARCH, kernels.DETERMINISTIC, kernels.TF32
        assert tuple(bool(kernels.read_switches() & bit) for bit in bits) == wanted
        return wanted

    assert switches() == (False, False, False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    assert switches() == (True, False, True)
    torch.use_deterministic_algorithms(True)
    try:
        assert switches() == (False, True, True)
    finally:
        torch.use_deterministic_algorithms(False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    torch.backends.cudnn.allow_tf32 = False
    assert switches() == (False, True, False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_benchmark_searches_unless_deterministic(gpu, problems, monkeypatch, dtype):
    def source(size):
        x = torch.ones(1, 3, size, device=gpu, dtype=dtype)
        pf.conv1d(x, x)
        return problems()[0].split("source=")[1].split()[0]

    assert source(101) == "rule"
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    assert source(102) == "search"
    torch.use_deterministic_algorithms(True)
    try:
        assert source(103) == "rule"
    finally:
        torch.use_deterministic_algorithms(False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    assert source(104) == "rule"


def test_a_backward_pass_obeys_the_switches_of_its_own_time(gpu, problems):
    x = torch.ones(8, 128, 32, 32, device=gpu, dtype=torch.float16)
    w = torch.ones(128, 128, 3, 3, device=gpu, dtype=x.dtype, requires_grad=True)
    y = pf.conv2d(x, w)
    assert "workspace=0 " not in problems()[0]
    pf.set_workspace_limit(0)
    try:
        y.backward(torch.ones_like(y))
    finally:
        pf.set_workspace_limit(None)
    assert "workspace=0 " in problems()[0]


@pytest.mark.xdist_group("compiler")
def test_compiled_autograd_takes_an_eager_graph(device):
    ours, theirs, tensors = make(LAYERS[1], device, channels_last=True)
    loss = ours(*tensors).square().sum()
    compiler = torch.compile(backend="aot_eager")
    with torch._dynamo.compiled_autograd._enable(compiler):
        loss.backward()
    assert_close([t.grad for t in tensors], with_gradients(theirs, tensors)[1:])


def test_compiles_whole_with_dynamic_shapes(device, problems):
    def model(module):
        return lambda x, w, b: module.conv_transpose2d(
            module.conv2d(x, w, b, padding="same", groups=2), w, stride=2, groups=2
        )

    compiled = torch.compile(model(pf), fullgraph=True)
    for batch, size in [(2, 5), (3, 6)]:
        layer = "conv2d", (batch, 4, size, size), (4, 2, 3, 3), {}
        tensors = make(layer, device, channels_last=True)[2]
        torch._dynamo.mark_dynamic(tensors[0], [0, 2, 3])
        expected = with_gradients(model(functional), tensors)
        assert_close(with_gradients(compiled, tensors), expected)
        assert len(problems()) == 4


@pytest.mark.parametrize(
    ("name", "words"), [("cuda", "for CUDA 12.8"), ("hip", "ROCm")]
)
def test_refuses_another_pytorch_by_name(monkeypatch, name, words):
    monkeypatch.setattr(torch.version, name, "12.8")
    with pytest.raises(ImportError, match=words):
        pf._kernels._check_pytorch()


def test_uses_the_current_stream_and_the_caching_allocator(gpu, problems):
    portafilter.release_caches()
    x = torch.zeros(8, 128, 32, 32, device=gpu, dtype=torch.float16)
    w = torch.ones(128, 128, 3, 3, device=gpu, dtype=torch.float16)
    pf.conv2d(x, w)
    workspace = int(problems()[0].split("workspace=")[1].split()[0])
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1_000_000_000)
        y = pf.conv2d(x.fill_(1), w)
        assert not torch.cuda.current_stream().query()
        assert torch.cuda.max_memory_allocated() >= before + y.nbytes + workspace
        assert y.eq(128 * 9).all()
    assert workspace > 0 and portafilter.workspace_bytes() == 0


@pytest.mark.xdist_group("compiler")
def test_tf32_switch_reaches_the_gpu_even_once_compiled(gpu, monkeypatch):
    # TF32 would round this to 1.
    x = torch.full((8, 64, 16, 16), 1 + 2**-15, device=gpu)
    w = torch.ones(64, 64, 1, 1, device=gpu)
    compiled = torch.compile(pf.conv2d, backend="aot_eager", fullgraph=True)
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends.cudnn, "allow_tf32", True)
        compiled(x, w)
    for convolve in pf.conv2d, compiled:
        assert convolve(x, w).eq(64 + 2**-9).all()


def test_a_cuda_graph_replays_a_training_step(gpu):
    layer = "conv2d", (4, 64, 14, 14), (64, 64, 3, 3), {"padding": 1}
    ours, theirs, tensors = make(layer, gpu, dtype=torch.float32)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradients(ours, tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = with_gradients(ours, tensors)
    portafilter.release_caches()
    tensors[0].data.normal_()
    graph.replay()
    exact = [t.detach().cpu().double().requires_grad_() for t in tensors]
    for got, want in zip(results, with_gradients(theirs, exact), strict=True):
        assert_close(
            got.cpu().double(), want, rtol=0, atol=1e-4 * want.abs().max().item()
        )

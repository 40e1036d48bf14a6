"""A trained voice through the provider: its shapes depend on its data."""

import numpy as np
import onnx
import pytest
from onnx_models import EXACT, nodes_run, on_onnxruntime, profiling

import portafilter.ort

REPOSITORY = "rhasspy/piper-voices"
FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.fixture(scope="module")
def voice():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(REPOSITORY, FILE)
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip("the model cannot be downloaded")


def test_the_waveform_is_the_cpu_providers(voice, device, tmp_path):
    options = profiling(tmp_path)
    session = portafilter.ort.session(voice, options, device=device, **EXACT)
    for length in (12, 21):
        feed = {
            "input": np.random.default_rng(length).integers(14, 60, (1, length)),
            "input_lengths": np.int64([length]),
            # No noise, and the usual speed.
            "scales": np.float32([0, 1, 0]),
        }
        (ours,), (right,) = session.run(None, feed), on_onnxruntime(voice, feed)
        assert ours.shape == right.shape and right.size > 2000
        assert np.linalg.norm(ours - right) < 1e-3 * np.linalg.norm(right)
    ran = nodes_run(session)
    print(ran)
    assert any(node.op_type == "Conv" for node in onnx.load(voice).graph.node)
    assert ran["ours"] > 0 and not [kind for kind in ran if "Conv" in kind]

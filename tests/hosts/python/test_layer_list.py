"""The benchmark scripts read and write layer lists as `portafilter bench` does."""

import io
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).parents[3] / "tools/bench/layer_list.py"
HEADER = "name,op,dtype,order,n,c_in,c_out,size,kernel,stride,pad,dilation,group,bias\n"
SIZES = "NCHW,1,1,1,4x4,3x3,1,1,1,1,0\n"

layer_list = SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "layers.csv").write_text(text)
        return layer_list.read_layers(tmp_path / "layers.csv")

    return read_text


def test_a_quoted_hash_starts_a_name_and_survives_writing(read):
    layers = read(f'{HEADER}# a note\n"#1",Conv,f16,{SIZES}')
    assert [layer.name for layer in layers] == ["#1"]
    written = io.StringIO()
    layer_list.write_layers(layers, written)
    assert read(written.getvalue()) == layers


def test_types_have_short_and_full_names(read):
    assert read(f"{HEADER}a,Conv,float16,{SIZES}")[0].dtype == "f16"


def test_text_is_never_written_as_a_formula():
    written = io.StringIO()
    layer_list.write_row(["=1+1", "a;=1", -1], written)
    assert written.getvalue() == '"\'=1+1","a;=1",-1\n'

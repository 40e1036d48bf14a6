"""Installs each way from outside the checkout, and runs a convolution through it."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
C_HOST_PRINTS = "4 7 0 8\n"
CPP_HOST_PRINTS = "4 6 0 6\n"

UNUSED_MODULES = [
    "apple_support",
    "buildozer",
    "protobuf",
    "rules_cc",
    "rules_java",
    "rules_license",
    "rules_proto",
    "rules_python",
    "zlib",
]

PLATFORMS_MODULE = """
module(name = "platforms")
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
"""

CONVOLVE = """
import numpy, portafilter
builder = portafilter.NetBuilder()
builder.op("Conv", "x", builder.weight(numpy.float32([[[1, -1]]])), kernels=[2], output="y")
print(builder.build(device="cpu").run(x=numpy.float32([[[3, 1, 4]]]))["y"].tolist())
print(portafilter.__file__)
"""


def run(*command, cwd, **environment):
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    return subprocess.check_output(
        command, cwd=cwd, env=inherited | environment, text=True
    )


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    run("tools/bazel", "build", "--noshow_progress", "//hosts/package", cwd=ROOT)
    run("tar", "xf", ROOT / "bazel-bin/hosts/package/portafilter.tar.gz", cwd=folder)
    return folder / "portafilter"


@pytest.fixture(scope="module")
def consumer(prefix):
    folder = shutil.copytree(
        Path(__file__).parent / "consumer", prefix.parent / "consumer"
    )
    for example in "c_host.c", "cpp_host.cc":
        shutil.copy(ROOT / "hosts/examples" / example, folder)
    return folder


@pytest.fixture(scope="module")
def bazel(consumer):
    (consumer.parent / "checkout").symlink_to(ROOT)
    wrapper = ROOT / "tools/bazel"
    yield lambda *words: run(wrapper, *words, "--noshow_progress", cwd=consumer)
    run(wrapper, "clean", "--expunge", cwd=consumer)


def test_the_tarball_has_the_command_line_and_the_licences(prefix):
    net = ROOT / "docs/examples/upsample.pbtxt"
    printed = run("bin/portafilter", "run", "--device=cpu", "--net", net, cwd=prefix)
    assert "upsampled" in printed and "[1, 1, 4, 4]" in printed
    for name in "LICENSE", "NOTICE":
        installed = prefix / "share/doc/portafilter" / name
        assert installed.read_bytes() == (ROOT / name).read_bytes()


def test_pkg_config(prefix, consumer):
    query = "pkg-config", "--cflags", "--libs", "portafilter >= 0.1"
    flags = run(*query, cwd=consumer, PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()
    run("cc", "-std=c99", "c_host.c", "-o", "c_host", *flags, "-ldl", cwd=consumer)
    run("c++", "-std=c++20", "cpp_host.cc", "-o", "cpp_host", *flags, cwd=consumer)
    where = {"cwd": consumer, "LD_LIBRARY_PATH": prefix / "lib"}
    assert run("./c_host", "libportafilter.so", **where) == C_HOST_PRINTS
    assert run("./cpp_host", **where) == CPP_HOST_PRINTS


def test_cmake(prefix, consumer):
    run("cmake", "-B", "cmake", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=consumer)
    run("cmake", "--build", "cmake", cwd=consumer)
    assert run("cmake/cpp_host", cwd=consumer) == CPP_HOST_PRINTS


def test_bazel_with_the_tarball(bazel):
    assert bazel("run", "//:from_tarball") == CPP_HOST_PRINTS


def test_bazel_resolves_the_repository(bazel):
    links = bazel("aquery", 'mnemonic("CppLink", deps(//:from_source))')
    assert "external/portafilter/operators/conv/libconv" in links


# As another repository's files, the sources have other paths and miss the cache.
# So this builds as little as it can, and quickly.
def test_bazel_builds_the_repository(bazel):
    quickly = [
        "--repo_env=PORTAFILTER_CUDA=off",
        "--per_file_copt=external/portafilter/@-O0",
    ]
    assert bazel("run", *quickly, "//:from_source") == CPP_HOST_PRINTS


def stand_ins(folder, install_base):
    """Options that replace the modules which Bazel would download."""
    for name in UNUSED_MODULES:
        module = shutil.copytree(ROOT / "tools/third_party/stubs", folder / name)
        (module / "MODULE.bazel").write_text(f'module(name = "{name}")\n')
        yield f"--override_module={name}={module}"
    platforms = shutil.copytree(install_base / "platforms", folder / "platforms")
    (platforms / "MODULE.bazel").write_text(PLATFORMS_MODULE)
    yield f"--override_module=platforms={platforms}"


def test_bazel_resolves_the_module(bazel, tmp_path):
    install_base = Path(bazel("info", "install_base").strip())
    options = "--enable_bzlmod", "--noenable_workspace", "--lockfile_mode=off"
    # Bazel 8 has this flag on.
    options += "--incompatible_disallow_empty_glob", *stand_ins(tmp_path, install_base)
    links = bazel("aquery", *options, 'mnemonic("CppLink", deps(//:from_source))')
    assert "external/portafilter~/operators/conv/libconv" in links
    # Repositories have other names here, which could break include paths.
    some = "@portafilter//core:log", "@portafilter//proto:net"
    bazel("build", *options, "--output_groups=compilation_outputs", *some)


def test_pip_installs_from_git(tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", f"git+file://{ROOT}", cwd=tmp_path)
    result, package = run(python, "-c", CONVOLVE, cwd=tmp_path).splitlines()
    assert result == "[[[2.0, -3.0]]]"
    assert Path(package).is_relative_to(tmp_path)
    assert Path(package).with_name("py.typed").exists()
    (wheel,) = Path(package).parents[1].glob("portafilter_ops-*/WHEEL")
    assert "Tag: py3-none-manylinux_2_" in wheel.read_text()

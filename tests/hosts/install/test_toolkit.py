"""What the build makes of a machine's toolkit and cards. Most of them are fakes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
HOPPER = "sm_90a"
CLI, TARBALL, WHEEL = (
    "//tools:portafilter",
    "//hosts/package",
    "//hosts/python:libraries",
)


def write(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    """Returns the exit status and all that was printed."""
    output_base = tmp_path_factory.mktemp("output")

    def run(*words, **variables):
        options = [f"--repo_env={name}={value}" for name, value in variables.items()]
        done = subprocess.run(
            ["tools/bazel", f"--output_base={output_base}", *words, *options],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout

    run.output_base = output_base
    yield run
    run("shutdown")
    subprocess.run(["chmod", "-R", "u+w", output_base], check=True)
    shutil.rmtree(output_base)


@pytest.fixture
def machine(tmp_path):
    """Makes a toolkit and an nvidia-smi, and returns the variables that find them."""

    def make(cards="", knows="75 80 86 89 90 100 120", asked="", compiler="*"):
        write(
            tmp_path / "bin/nvcc",
            f'case "$1 $2" in --list*) printf "sm_%s\\n" {knows};; '
            f'"-ccbin "{compiler}) ;; *) echo unsupported GNU version >&2; exit 1;; esac',
        )
        write(tmp_path / "bin/nvidia-smi", f'printf "%s\\n" {cards}')
        for name in "cuda_runtime_api.h", "cudnn_graph.h":
            write(tmp_path / "include" / name)
        write(tmp_path / "lib/libcudart_static.a")
        return {
            "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
            "CUDA_HOME": tmp_path,
            "CUDNN_PATH": "",
            "CUDAHOSTCXX": "",
            "PORTAFILTER_CUDA": "auto",
            "PORTAFILTER_CUDA_ARCHITECTURES": asked,
        }

    return make


def describe(bazel, target, variables, mnemonic="Nvcc"):
    query = f'mnemonic("{mnemonic}", deps({target}))'
    status, said = bazel("aquery", "--noinclude_artifacts", query, **variables)
    assert status == 0, said
    return said


def codes(actions):
    return set(re.findall(r"-gencode=\w+=\w+,code=\[?([\w,]+)", actions))


def test_packages_serve_every_card_and_other_targets_this_machines(bazel, machine):
    variables = machine(cards="8.9 7.5 8.6 8.9")
    local = describe(bazel, CLI, variables, "Nvcc|CppCompile")
    assert codes(local) == {"sm_86,sm_89,compute_80"}
    assert "warpgroup/passes_absent.cc" in local
    for package in TARBALL, WHEEL:
        everything = {"sm_80,compute_80", "sm_90,sm_100,sm_120", HOPPER}
        assert codes(describe(bazel, package, variables)) == everything


def test_a_machine_without_a_card_builds_for_others(bazel, machine):
    actions = describe(bazel, CLI, machine())
    assert codes(actions) == {"sm_80,compute_80", "sm_90", HOPPER}


def test_chosen_architectures_give_packages_the_same_objects(bazel, machine):
    actions = describe(bazel, f"{CLI} + {TARBALL} + {WHEEL}", machine(asked="12.0, 90"))
    assert codes(actions) == {"compute_80", "sm_90,sm_120", HOPPER}
    assert set(re.findall(r"  Configuration: (\S+)", actions)) == {"k8-opt"}


def test_building_everything_leaves_the_packages_out(bazel, machine):
    # With this toolkit, a package gives itself away by a warning.
    variables = machine(knows="80 90 100")
    for target in "//...", TARBALL:
        status, said = bazel("build", "--nobuild", target, **variables)
        assert status == 0, said
        assert ("too old" in said) == (target == TARBALL)


def test_an_old_toolkit_says_which_cards_get_only_ptx(bazel, machine):
    actions = describe(bazel, TARBALL, machine(cards="12.0", knows="80 90"))
    assert codes(actions) == {"sm_80,compute_80", "sm_90", HOPPER}
    assert "too old for architectures 120." in actions
    assert "too old for architectures 100, 120." in actions


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("80,hopper", "has 'hopper'; expected native, all, or a list"),
        ("75", "80 (compute capability 8.0) is the least"),
        ("120", "compiles only for 80, 90;"),
    ],
)
def test_a_wrong_architecture_is_named(bazel, machine, asked, words):
    status, said = bazel("query", "@cuda//:all", **machine(knows="80 90", asked=asked))
    assert status != 0 and words in said, said


def test_nvcc_gets_a_compiler_that_it_supports(bazel, machine, tmp_path):
    variables = machine(compiler="*/g++-14")
    write(tmp_path / "bin/g++-14")
    assert f"{tmp_path}/bin/g++-14" in describe(bazel, CLI, variables)
    status, said = bazel("query", "@cuda//:all", **variables | {"CUDAHOSTCXX": "g++"})
    assert status != 0 and "Set CUDAHOSTCXX" in said and "unsupported GNU" in said


@pytest.mark.skipif(
    any(Path("/usr/include").glob("**/cudnn_graph.h")), reason="the system has cuDNN"
)
def test_a_wheel_takes_cudnn_from_nvidias_or_stops(bazel, machine, tmp_path):
    variables = machine() | {"PORTAFILTER_SITE_PACKAGES": tmp_path / "site"}
    (tmp_path / "include/cudnn_graph.h").unlink()
    status, said = bazel("query", "@cuda//:all", **variables)
    assert status != 0 and "nvidia-cudnn-cu13" in said and "CUDA=off" in said, said
    write(tmp_path / "site/nvidia/cudnn/include/cudnn_graph.h")
    assert codes(describe(bazel, WHEEL, variables))


@pytest.mark.skipif(os.environ.get("PORTAFILTER_CUDA") != "required", reason="no nvcc")
def test_the_real_nvcc_compiles_a_kernel_for_every_card(bazel):
    build = "build", "--symlink_prefix=/", "//hosts/c:copy_cuda_objects"
    status, said = bazel(*build, PORTAFILTER_CUDA_ARCHITECTURES="all")
    assert status == 0, said

import runpy
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
tags = runpy.run_path(str(ROOT / "hosts/python/platform_tag.py"))


@pytest.mark.parametrize(
    ("needed", "own_glibc", "tag"),
    [
        ("GLIBC_2.2.5 GLIBC_2.34 GLIBCXX_3.4.29 GCC_3.0", "2.36", "manylinux_2_34"),
        ("GLIBC_2.34 GLIBCXX_3.4.30 PORTAFILTER_1", "2.36", "manylinux_2_35"),
        ("GLIBC_2.34 GLIBC_ABI_DT_RELR", "2.39", "manylinux_2_36"),
        ("GLIBC_2.38 CXXABI_1.3.15", "2.39", "manylinux_2_39"),
        ("GLIBC_2.34 CXXABI_1.3.15", "2.36", "linux"),
        ("GLIBC_2.34 GLIBCXX_3.4.99", "2.41", "linux"),
    ],
)
def test_the_tag_covers_glibc_and_libstdcxx(needed, own_glibc, tag):
    assert tags["platform_tag"](needed.split(), own_glibc) == f"{tag}_x86_64"


def test_reads_the_versions_that_a_library_needs(tmp_path):
    # glibc gave dlopen a new version in 2.34.
    source = "#include <dlfcn.h>\nvoid* f(void) { return dlopen(0, 1); }"
    library = tmp_path / "f.so"
    command = ["cc", "-shared", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    assert "GLIBC_2.34" in tags["needed_versions"]([library])

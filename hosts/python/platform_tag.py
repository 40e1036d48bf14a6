"""Names the oldest Linux that has every symbol which the wheel's libraries need."""

import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

Version = tuple[int, ...]

# By its glibc, the newest symbols that each manylinux policy promises.
_POLICIES: dict[Version, dict[str, Version]] = {
    (2, 28): {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)},
    (2, 31): {"GLIBCXX": (3, 4, 28), "CXXABI": (1, 3, 12), "GCC": (7, 0, 0)},
    (2, 34): {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)},
    (2, 35): {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)},
    (2, 39): {"GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15), "GCC": (14, 0, 0)},
}
_NUMBERED = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)")


def _version(text: str) -> Version:
    return tuple(map(int, text.split(".")))


def needed_versions(libraries: Iterable[Path]) -> list[str]:
    """Names such as GLIBC_2.34."""
    listing = subprocess.check_output(["objdump", "-p", *libraries], text=True)
    return re.findall(r"^ +0x\w+ 0x\w+ \d+ (\S+)$", listing, re.MULTILINE)


def platform_tag(needed: Iterable[str], own_glibc: str) -> str:
    """Plain `linux` if no policy fits, or only one that this machine would refuse."""
    glibc = min(_POLICIES)
    for name in needed:
        match = _NUMBERED.fullmatch(name.replace("ABI_DT_RELR", "2.36"))
        if match is None:
            continue
        family, version = match[1], _version(match[2])
        if family == "GLIBC":
            glibc = max(glibc, version[:2])
        elif fitting := [
            key for key, has in _POLICIES.items() if version <= has[family]
        ]:
            glibc = max(glibc, min(fitting))
        else:
            return f"linux_{platform.machine()}"
    if not own_glibc or glibc > _version(own_glibc):
        return f"linux_{platform.machine()}"
    return f"manylinux_{glibc[0]}_{glibc[1]}_{platform.machine()}"


def tag_of(libraries: Iterable[Path]) -> str:
    return platform_tag(needed_versions(libraries), platform.libc_ver()[1])

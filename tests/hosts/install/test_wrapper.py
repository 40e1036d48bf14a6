"""tools/bazel on a machine that has no conda."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BAZELISK = 'echo "bazel $USE_BAZEL_VERSION wrapper=$BAZELISK_SKIP_WRAPPER ${@: -1}"'


def run_wrapper(folder, name, script):
    # Without grep it takes this for another system than Debian, and fetches nothing.
    for tool in "bash", "cksum", "cut", "dirname", "env", "flock", "mkdir", "mv":
        (folder / tool).symlink_to(shutil.which(tool))
    (folder / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
    (folder / name).chmod(0o755)
    return subprocess.run(
        [ROOT / "tools/bazel", "info"],
        env={"PATH": str(folder), "PORTAFILTER_BUILD_CACHE": str(folder / "cache")},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize("name", ["bazelisk", "bazel"])
def test_finds_bazelisk_under_either_name(tmp_path, name):
    pinned = (ROOT / ".bazelversion").read_text().strip()
    done = run_wrapper(tmp_path, name, BAZELISK)
    assert (done.returncode, done.stdout) == (0, f"bazel {pinned} wrapper=1 info\n")


def test_refuses_another_version_of_bazel(tmp_path):
    done = run_wrapper(tmp_path, "bazel", "echo bazel 4.2.3")
    assert done.returncode == 1 and "install bazelisk or micromamba" in done.stderr

"""Has Bazel build the wheel's libraries."""

import os
import runpy
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_TARGET = "//hosts/python:libraries"


class BazelHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("portafilter-ops has no editable install")
        self._scratch = Path(tempfile.mkdtemp(prefix="portafilter-wheel-"))
        try:
            self._build()
        except BaseException:
            self._clean()
            raise
        libraries = self._scratch / "bin/hosts/python/lib"
        build_data["force_include"][str(libraries)] = "portafilter/lib"
        # The libraries use no Python but its stable ABI.
        tags = runpy.run_path(f"{self.root}/hosts/python/platform_tag.py")
        platform = tags["tag_of"](libraries.iterdir())
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact: str) -> None:
        self._clean()

    def _build(self) -> None:
        # pip's clone of a repository is gone after one build, so leave neither a
        # server nor an output base behind. The disk cache keeps what was compiled.
        startup = ["--batch", f"--output_base={self._scratch}/output"]
        build = ["build", f"--symlink_prefix={self._scratch}/", _TARGET]
        # NVIDIA's wheel has cuDNN's headers. pip takes what is installed off sys.path.
        folders = [*site.getsitepackages(), site.getusersitepackages(), *sys.path]
        packages = [folder for folder in folders if folder.endswith("-packages")]
        search = {"PORTAFILTER_SITE_PACKAGES": ":".join(dict.fromkeys(packages))}
        subprocess.run(
            ["tools/bazel", *startup, *build],
            cwd=self.root,
            env=os.environ | search,
            check=True,
        )

    def _clean(self) -> None:
        # Bazel write-protects its outputs.
        subprocess.run(["chmod", "-R", "u+w", self._scratch], check=False)
        shutil.rmtree(self._scratch, ignore_errors=True)

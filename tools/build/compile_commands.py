"""Writes compile_commands.json for our C++ sources, for clang-tidy and editors."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GCC_ONLY = {"-fno-canonical-system-headers", "-Wno-maybe-uninitialized"}


def bazel(*arguments: str) -> str:
    quiet = ["--noshow_progress", "--ui_event_filters=-info"]
    command = [str(ROOT / "tools/bazel"), *arguments, *quiet]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def main() -> None:
    # Generates headers and links the dependencies in, but compiles nothing.
    prerequisites = "--output_groups=compilation_prerequisites_INTERNAL_"
    bazel("build", "--show_result=0", prerequisites, "//...")
    directory = bazel("info", "execution_root").strip()
    graph = bazel("aquery", "--output=jsonproto", 'mnemonic("CppCompile", //...)')
    entries = {}
    for action in json.loads(graph)["actions"]:
        arguments = [word for word in action["arguments"] if word not in GCC_ONLY]
        at = arguments.index("-c") + 1
        # Packages compile the same sources again, in a folder with -ST- in its name.
        if arguments[at].startswith("bazel-out/") or "-ST-" in arguments[-1]:
            continue
        source = arguments[at] = str(ROOT / arguments[at])
        entries[source] = {
            "directory": directory,
            "file": source,
            "arguments": arguments,
        }
    text = json.dumps(list(entries.values()), indent=1)
    (ROOT / "compile_commands.json").write_text(text + "\n")


if __name__ == "__main__":
    main()

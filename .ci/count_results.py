"""Usage: count_results.py FOLDER [FAILED_STEP...]

Counts the cases in the test.xml files under FOLDER/STEP/. A failed step with no
failed case, such as a build error or a lint finding, counts as one failure.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def count(folder: Path) -> Counter[str]:
    return Counter(
        outcome(case)
        for report in folder.rglob("test.xml")
        for case in ElementTree.parse(report).iter("testcase")
    )


def main(folder: Path, failed_steps: list[str]) -> int:
    total = count(folder)
    for step in failed_steps:
        print(f"step failed: {step}")
        if not count(folder / step)["failed"]:
            total["failed"] += 1
    print(", ".join(f"{total[key]} {key}" for key in ("passed", "failed", "skipped")))
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))

#!/usr/bin/env python3
"""Times whole networks with `portafilter profile`, tuned, and prints CSV.

Inference is in float16. A training step is forward, backward and SGD with momentum,
in bfloat16 with float32 parameters. Each run's profile is kept in the folder. It
needs what classifier_net.py does.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from layer_list import write_row

EXPORTER = Path(__file__).resolve().with_name("classifier_net.py")
RUNS = [
    "resnet50:infer:128",
    "resnet50:infer:1",
    "mobilenet_v2:infer:128",
    "resnet50:train:128",
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def fill(blob: str, shape: list[int], value: float) -> str:
    return (
        f'op {{ type: "ConstantFill" output: "{blob}" '
        f'arg {{ name: "shape" ints: {shape} }} arg {{ name: "value" f: {value} }} }}\n'
    )


def write_training_step(portafilter: str, folder: Path, inputs: str) -> None:
    shapes = json.loads((folder / "shapes.json").read_text())
    parameters = [blob for blob in shapes if blob.endswith((".weight", ".bias"))]
    step = output_of(
        *(portafilter, "grad", "--net", folder / "training.pbtxt", "--loss=loss"),
        *("--precision=bf16", "--random_inputs", inputs, "--wrt", ",".join(parameters)),
    )
    gradients = re.findall(r"^# The gradient of (\S+) is (\S+)$", step, re.MULTILINE)
    init = fill("rate", [1], 1e-3)
    step += 'external_input: "rate"\n'
    for blob, gradient in gradients:
        moment = f"{blob}.moment"
        init += fill(moment, shapes[blob], 0)
        step += (
            f'external_input: "{moment}"\n'
            f'op {{ type: "MomentumSGDUpdate" input: {[gradient, moment, "rate", blob]} '
            f"output: {[gradient, moment, blob]} "
            'arg { name: "momentum" f: 0.9 } }\n'
        )
    (folder / "step.pbtxt").write_text(step)
    (folder / "step_init.pbtxt").write_text(init)


def profile(portafilter: str, folder: Path, task: str, batch: str) -> str:
    inputs = f"{folder}/shapes.json,data={batch}x3x224x224"
    if task == "infer":
        flags = [f"--net={folder}/net.pbtxt", "--random_type=f16"]
    else:
        inputs += f",label={batch}"
        write_training_step(portafilter, folder, inputs)
        flags = [f"--net={folder}/step.pbtxt", f"--init_net={folder}/step_init.pbtxt"]
    flags += ["--op_args=exhaustive_search=1,ws_nbytes_limit=-1"]
    return output_of(portafilter, "profile", "--random_inputs", inputs, *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portafilter")
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=RUNS, help="MODEL:TASK:BATCH")
    options = parser.parse_args()
    print("model,task,batch,ms,floor_ms,activations")
    for run in options.runs:
        model, task, batch = run.split(":")
        folder = options.folder / model
        if not (folder / "shapes.json").exists():
            output_of(
                *(sys.executable, EXPORTER, model, folder, "--seed=1"),
                *("--portafilter", options.portafilter),
                "--op_args=enable_tensor_core=0",
            )
        table = profile(options.portafilter, folder, task, batch)
        (folder / f"{task}-{batch}.txt").write_text(table)
        figures = [
            "".join(re.findall(pattern, table))
            for pattern in (r"net: (\S+)", r"floor (\S+) ms", r"Activations: (.*)")
        ]
        write_row([model, task, batch, *figures], sys.stdout)
        sys.stdout.flush()


if __name__ == "__main__":
    main()

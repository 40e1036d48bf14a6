#!/usr/bin/env python3
"""Writes a PyTorch classifier as Caffe2 nets, for inference and training, for nets.py.

It checks Portafilter's logits against PyTorch's.

    classifier_net.py timm/resnet50.a1_in1k FOLDER --image cat.jpg   # trained weights
    classifier_net.py mobilenet_v2 FOLDER --seed 1                   # random weights

It needs torch, torchvision and safetensors, and timm for a timm/ model. It knows the
layers of ResNets and MobileNetV2. Flags that it does not know go to `portafilter run`.
"""

import argparse
import json
import operator
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found,unused-ignore]
import torchvision  # type: ignore[import-not-found,import-untyped,unused-ignore]
from safetensors.torch import (  # type: ignore[import-not-found,unused-ignore]
    load_file,
    save_file,
)

nn = torch.nn
Argument = int | float | list[int]


def pair(value: Any) -> list[int]:
    return [value, value] if isinstance(value, int) else list(value)


def window(layer: Any) -> dict[str, Argument]:
    return {
        "kernels": pair(layer.kernel_size),
        "strides": pair(layer.stride),
        "pads": 2 * pair(layer.padding),
        "dilations": pair(layer.dilation),
    }


class NetWriter:
    """Collects a text NetDef and its weights from a traced model."""

    def __init__(self, model: Any, training: bool = False) -> None:
        self.training = training
        self.lines: list[str] = []
        self.weights: dict[str, Any] = {}
        blobs: dict[Any, str] = {}
        for node in torch.fx.symbolic_trace(model).graph.nodes:
            inputs = [blobs[source] for source in node.all_input_nodes]
            if node.op == "placeholder":
                blobs[node] = "data"
            elif node.op == "output":
                self.lines[-1] = self.lines[-1].replace(f'"{inputs[0]}"', '"logits"')
            elif node.op == "call_module":
                layer = model.get_submodule(node.target)
                blobs[node] = self.add_layer(layer, inputs[0], node.name)
            else:
                blobs[node] = self.add_call(node, inputs)
        if training:
            self.add("SoftmaxWithLoss", ["logits", "label"], "softmax", "loss")
        self.lines.append(f'external_output: "{"loss" if training else "logits"}"\n')

    def add(self, kind: str, inputs: list[str], *outputs: str, **args: Argument) -> str:
        fields = {int: "i", float: "f", list: "ints"}
        text = f'op {{ type: "{kind}" input: {json.dumps(inputs)}'
        text += f" output: {json.dumps(outputs)}"
        for name, value in args.items():
            text += f' arg {{ name: "{name}" {fields[type(value)]}: {value} }}'
        self.lines.append(text + " }")
        return outputs[0]

    def keep(self, layer: Any, name: str, *fields: str) -> list[str]:
        tensors = {f"{name}.{field}": getattr(layer, field) for field in fields}
        kept = {blob: t.contiguous() for blob, t in tensors.items() if t is not None}
        self.weights.update(kept)
        return list(kept)

    def add_layer(self, layer: Any, x: str, y: str) -> str:
        if isinstance(layer, nn.Conv2d) and layer.padding_mode == "zeros":
            inputs = [x, *self.keep(layer, y, "weight", "bias")]
            return self.add("Conv", inputs, y, group=layer.groups, **window(layer))
        if isinstance(layer, nn.BatchNorm2d):
            kept = self.keep(layer, y, "weight", "bias", "running_mean", "running_var")
            more = [*kept[2:], f"{y}.mean", f"{y}.inv_std"] if self.training else []
            mode = {"is_test": int(not self.training), "epsilon": layer.eps}
            return self.add("SpatialBN", [x, *kept], y, *more, **mode)
        if isinstance(layer, nn.Linear):
            return self.add("FC", [x, *self.keep(layer, y, "weight", "bias")], y)
        if isinstance(layer, nn.ReLU):
            return self.add("Relu", [x], y)
        if isinstance(layer, nn.ReLU6):
            return self.add("Clip", [x], y, min=0.0, max=6.0)
        if isinstance(layer, nn.MaxPool2d) and not layer.ceil_mode:
            return self.add("MaxPool", [x], y, **window(layer))
        if isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size in (1, (1, 1)):
            return self.add("AveragePool", [x], y, global_pooling=1)
        if isinstance(layer, nn.Dropout) and self.training:
            return self.add("Dropout", [x], y, f"{y}.mask", is_test=0, ratio=layer.p)
        # FC flattens its input by itself.
        if isinstance(layer, nn.Identity | nn.Dropout | nn.Flatten):
            return x
        sys.exit(f"{y}: cannot convert {layer}")

    def add_call(self, node: Any, inputs: list[str]) -> str:
        if node.target is operator.add and len(inputs) == 2:
            return self.add("Sum", inputs, node.name)
        pools = node.target is nn.functional.adaptive_avg_pool2d
        if pools and node.args[1] in (1, (1, 1)):
            return self.add("AveragePool", inputs, node.name, global_pooling=1)
        if node.target is torch.flatten:
            return inputs[0]
        sys.exit(f"{node.name}: cannot convert {node.target}")


def load_model(name: str, seed: int | None) -> Any:
    torch.manual_seed(seed or 0)
    if name.startswith("timm/"):
        import timm  # type: ignore[import-not-found,unused-ignore]

        model = timm.create_model(name.removeprefix("timm/"), pretrained=seed is None)
    else:
        weights = "DEFAULT" if seed is None else None
        model = torchvision.models.get_model(name, weights=weights)
    if seed is not None:
        # Statistics from one batch keep the random layers in range.
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.uniform_(0.2, 0.6)
                layer.bias.uniform_(-0.1, 0.3)
        model.train()(torch.randn(2, 3, 224, 224))
    return model.eval()


def load_image(path: str | None) -> Any:
    if path is None:
        return torch.randn(2, 3, 224, 224)
    prepare = torchvision.models.ResNet50_Weights.DEFAULT.transforms()
    return prepare(torchvision.datasets.folder.pil_loader(path))[None].contiguous()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", help="timm/NAME, or a torchvision name")
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument("--seed", type=int, help="make the weights up")
    parser.add_argument("--image", help="to classify; by default, noise")
    parser.add_argument("--portafilter", default="bazel-bin/tools/portafilter")
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, help="relative to the largest logit"
    )
    args, run_flags = parser.parse_known_args()

    torch.set_grad_enabled(False)
    model = load_model(args.model, args.seed)
    data = load_image(args.image)
    net = NetWriter(model)
    folder = args.folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.pbtxt").write_text("\n".join(net.lines))
    (folder / "training.pbtxt").write_text("\n".join(NetWriter(model, True).lines))
    save_file(net.weights, folder / "weights.safetensors")
    save_file({"data": data}, folder / "input.safetensors")
    shapes = {blob: list(t.shape) for blob, t in {"data": data, **net.weights}.items()}
    (folder / "shapes.json").write_text(json.dumps(shapes))

    command = [args.portafilter, "run", "--net", folder / "net.pbtxt", *run_flags]
    for flag in ("weights", "input", "output"):
        command += [f"--{flag}", folder / f"{flag}.safetensors"]
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(1)
    ours = load_file(folder / "output.safetensors")["logits"]
    theirs = model(data)
    classes = torchvision.models.ResNet50_Weights.DEFAULT.meta["categories"]
    for who, logits in (("Portafilter", ours), ("PyTorch", theirs)):
        chance, best = logits[0].softmax(0).max(0)
        print(f"{who}: {classes[best]} ({chance:.1%})")
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    print(f"The logits differ by {error:.1e} of the largest.")
    sys.exit(0 if error <= args.tolerance else 1)


if __name__ == "__main__":
    main()

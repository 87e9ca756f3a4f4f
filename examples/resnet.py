"""ResNet-18, trained on ImageNet by the timm project (Wightman et al., 2021), as an ONNX file.

The Hugging Face hub has its weights. This lays them out in the operators that PyTorch's exporter uses.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

REPOSITORY = "timm/resnet18.a1_in1k"
#: The mean and the deviation of each colour in the images that it was trained on.
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def from_weights(weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    """The network, for a batch of images of any size. Each normalisation is folded into its convolution."""
    nodes, stored = [], {name: weights[name] for name in ("fc.weight", "fc.bias")}

    def apply(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{operator}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        filters = weights[f"{name}.weight"]
        factor = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        stored[f"{name}.weight"] = filters * factor[:, None, None, None]
        stored[f"{name}.bias"] = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * factor
        pads = [filters.shape[-1] // 2] * 4
        return apply("Conv", x, f"{name}.weight", f"{name}.bias", strides=[stride] * 2, pads=pads)

    x = apply("Relu", conv("images", "conv1", "bn1", stride=2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in [f"layer{layer}.{position}" for layer in (1, 2, 3, 4) for position in (0, 1)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = apply("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        shortcut = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = apply("Relu", apply("Add", y, shortcut))
    x = apply("Flatten", apply("GlobalAveragePool", x))
    nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], transB=1))

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", len(stored["fc.bias"])])],
        [numpy_helper.from_array(value, name) for name, value in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def download(folder: Path) -> Path:
    """Writes the trained network into `folder`. The weights, 47 MB, stay in the hub's cache."""
    from huggingface_hub import hf_hub_download  # noqa: PLC0415
    from safetensors.numpy import load_file  # noqa: PLC0415

    path = folder / "resnet18.onnx"
    onnx.save(from_weights(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))), path)
    return path

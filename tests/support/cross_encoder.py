"""Writes a real cross-encoder as a folder with an ONNX file, from its published weights and without PyTorch."""

import json
import shutil
from itertools import count

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


def export(folder):
    """BERT's graph for one unpadded sequence."""
    with open(hf_hub_download(MODEL, "config.json")) as file:  # noqa: PTH123
        config = json.load(file)
    constants, nodes, numbers = load_file(hf_hub_download(MODEL, "model.safetensors")), [], count()
    heads, width = config["num_attention_heads"], config["hidden_size"]

    def constant(value):
        constants[name := f"constant{next(numbers)}"] = np.array(value)
        return name

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name := f"value{next(numbers)}"], **attributes))
        return name

    def dense(x, name):
        return op("Add", op("MatMul", x, op("Transpose", f"{name}.weight")), f"{name}.bias")

    def norm(x, name):
        return op("LayerNormalization", x, f"{name}.LayerNorm.weight", f"{name}.LayerNorm.bias", epsilon=1e-12)

    def by_head(x, name, *order):
        return op("Transpose", op("Reshape", dense(x, name), constant([1, -1, heads, width // heads])), perm=order)

    positions = op("Range", constant(0), op("Size", "input_ids"), constant(1))
    looked_up = {"word": "input_ids", "position": positions, "token_type": "token_type_ids"}
    parts = [op("Gather", f"bert.embeddings.{kind}_embeddings.weight", ids) for kind, ids in looked_up.items()]
    x = norm(op("Sum", *parts), "bert.embeddings")
    for layer in (f"bert.encoder.layer.{nth}" for nth in range(config["num_hidden_layers"])):
        own, out = f"{layer}.attention.self", f"{layer}.attention.output"
        scores = op("MatMul", by_head(x, f"{own}.query", 0, 2, 1, 3), by_head(x, f"{own}.key", 0, 2, 3, 1))
        weights = op("Softmax", op("Div", scores, constant(np.float32((width // heads) ** 0.5))))
        mixed = op("Transpose", op("MatMul", weights, by_head(x, f"{own}.value", 0, 2, 1, 3)), perm=(0, 2, 1, 3))
        x = norm(op("Add", x, dense(op("Reshape", mixed, constant([1, -1, width])), f"{out}.dense")), out)
        inner = op("Gelu", dense(x, f"{layer}.intermediate.dense"))
        x = norm(op("Add", x, dense(inner, f"{layer}.output.dense")), f"{layer}.output")
    logits = dense(op("Tanh", dense(op("Gather", x, constant(0), axis=1), "bert.pooler.dense")), "classifier")
    graph = helper.make_graph(
        nodes,
        "cross-encoder",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "n"]) for name in ("input_ids", "token_type_ids")],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, 1])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    folder.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), folder / "model.onnx"
    )
    shutil.copy(hf_hub_download(MODEL, "tokenizer.json"), folder)
    return folder

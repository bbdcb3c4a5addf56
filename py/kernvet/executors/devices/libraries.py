"""Writes out as plain HLO what XLA:GPU's calls of cuBLAS and cuDNN are meant to compute."""

import json
from typing import Any

from kernvet import hlo
from kernvet.hlo.shapes import ArrayShape, Shape, arrays_in

_PRODUCTS = ("__cublas$gemm", "__cublas$lt$matmul")
_CONVOLUTIONS = ("__cudnn$convForward", "__cudnn$convBiasActivationForward")
_EPILOGUES = ("DEFAULT", "BIAS", "RELU", "BIAS_RELU")
_OF_A_CONVOLUTION = ("window", "dim_labels", "feature_group_count", "batch_group_count")


def _spelt(shape: Shape) -> str:
    if isinstance(shape, tuple):
        return f"({', '.join(map(_spelt, shape))})"
    return f"{shape}{{{','.join(map(str, shape.major_to_minor[::-1]))}}}"


class _Body:
    """A computation in the making, whose steps all have the call's dimensions and its accumulator's type."""

    def __init__(self, call: hlo.Instruction) -> None:
        self._call = call
        result = call.shape[0] if isinstance(call.shape, tuple) else call.shape
        assert isinstance(result, ArrayShape)
        self.result = result
        self._element = "f32" if result.element in ("f16", "bf16") else result.element
        self._lines = [f"p{i} = {_spelt(operand.shape)} parameter({i})" for i, operand in enumerate(call.operands)]

    def step(self, text: str, shape: str = "") -> str:
        self._lines.append(f"v{len(self._lines)} = {shape or ArrayShape(self._element, self.result.dims)} {text}")
        return f"v{len(self._lines) - 1}"

    def number(self, value: float) -> str:
        literal = f"({value}, 0)" if self.result.is_complex else value if self._element[0] == "f" else int(value)
        return self.step(f"broadcast({self.step(f'constant({literal})', f'{self._element}[]')}), dimensions={{}}")

    def scaled(self, value: str, factor: float) -> str:
        return value if factor == 1 else self.step(f"multiply({value}, {self.number(factor)})")

    def plus(self, total: str, operand: int, factor: float = 1, axis: int | None = None) -> str:
        """Adds an operand, which is a vector along `axis` if one is given."""
        value = f"p{operand}"
        if axis is not None:
            shape = ArrayShape(self._call.operands[operand].array.element, self.result.dims)
            value = self.step(f"broadcast({value}), dimensions={{{axis}}}", str(shape))
        return self.step(f"add({total}, {self.scaled(self.step(f'convert({value})'), factor)})")

    def finished(self, total: str, is_relu: bool) -> str:
        total = self.step(f"maximum({total}, {self.number(0)})") if is_relu else total
        result = self.step(f"convert({total})", _spelt(self.result))
        if isinstance(shape := self._call.shape, tuple):
            *_, scratch = arrays_in(shape)
            zero = self.step("constant(0)", f"{scratch.element}[]")
            workspace = self.step(f"broadcast({zero}), dimensions={{}}", _spelt(scratch))
            self.step(f"tuple({result}, {workspace})", _spelt(shape))
        return "{\n  " + "\n  ".join([*self._lines[:-1], f"ROOT {self._lines[-1]}"]) + "\n}"


def _product(call: hlo.Instruction, config: dict[str, Any]) -> str | None:
    epilogue, beta, body = config.get("epilogue", "DEFAULT"), config.get("beta", 0), _Body(call)
    if epilogue not in _EPILOGUES or config.get("alpha_imag"):
        return None
    axes = "".join(
        f", {name.replace('dimensions', 'dims')}={{{','.join(map(str, values))}}}"
        for name, values in config["dot_dimension_numbers"].items()
    )
    precisions = ",".join(config.get("precision_config", {}).get("operand_precision", ())).lower()
    total = body.step(f"dot(p0, p1){axes}" + (f", operand_precision={{{precisions}}}" if precisions else ""))
    total = body.scaled(total, config.get("alpha_real", 0))
    total = body.plus(total, 2, beta) if beta else total
    if "BIAS" in epilogue:
        total = body.plus(total, 3 if beta else 2, axis=body.result.major_to_minor[-1])
    return body.finished(total, "RELU" in epilogue)


def _convolution(call: hlo.Instruction, config: dict[str, Any]) -> str | None:
    activation, body, labels = config.get("activation_mode", "kNone"), _Body(call), call.text("dim_labels")
    # Integer convolutions saturate, and `?` marks a vectorised layout.
    if activation not in ("kNone", "kRelu") or "?" in labels or call.operands[0].array.element[0] not in "fb":
        return None
    attributes = "".join(f", {name}={text}" for name, text in call.attributes.items() if name in _OF_A_CONVOLUTION)
    total = body.scaled(body.step(f"convolution(p0, p1){attributes}"), config.get("conv_result_scale", 0))
    if len(call.operands) > 2:
        total = body.plus(total, 2, axis=labels.partition("->")[2].index("f"))
    if len(call.operands) > 3:
        total = body.plus(total, 3, config.get("side_input_scale", 0))
    return body.finished(total, activation == "kRelu")


def _expansion(call: hlo.Instruction) -> str | None:
    target = call.text("custom_call_target") if call.opcode == "custom-call" else ""
    if target not in (*_PRODUCTS, *_CONVOLUTIONS) or (isinstance(call.shape, tuple) and len(call.shape) != 2):
        return None
    config = json.loads(call.attributes["backend_config"])
    if target in _PRODUCTS:
        return _product(call, config["gemm_backend_config"])
    return _convolution(call, config["cudnn_conv_backend_config"])


def expanded(text: str, module: hlo.Module) -> str:
    """`text` is as XLA printed `module`, with each instruction on a line. Other calls are left as they are."""
    lines, bodies = text.split("\n"), []
    for call in module.instructions:
        if body := _expansion(call):
            head = lines[call.place.line - 1].partition(" custom-call(")[0]
            operands = ", ".join(f"%{operand.name}" for operand in call.operands)
            lines[call.place.line - 1] = f"{head} call({operands}), to_apply=%{call.name}.meaning"
            bodies.append(f"%{call.name}.meaning {body}")
    first = next(number for number, line in enumerate(lines) if line.endswith("{"))
    return "\n".join([*lines[:first], *bodies, *lines[first:]])

"""Cuts torch/extension.h down to the operators that one source names. nvcc parses it three times, slowly.

All the text is PyTorch's own. A source that needs more does not compile, or does not load.
"""

import re
from pathlib import Path

# What the generated main.cpp needs besides. It is the same for every source, so it can be precompiled.
BINDINGS = """#define AT_PER_OPERATOR_HEADERS
#include <torch/csrc/utils/pybind.h>
#include <torch/csrc/Exceptions.h>
"""
_CORE = """#pragma once
#define AT_PER_OPERATOR_HEADERS
#include <ATen/core/ATen_fwd.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/Reduction.h>
#include <ATen/Dispatch.h>
#include <c10/core/DeviceGuard.h>
"""
_REPLACED = ("torch/extension.h", "torch/torch.h", "torch/types.h", "ATen/ATen.h")
_TENSOR = "ATen/core/TensorBody.h"
_METHOD = re.compile(r"^// aten::.*\ninline [^(]*Tensor::(\w+)\(.*\n.*\n}\n", re.M)
_OTHER_INCLUDES = re.compile(r"^#(?:pragma once|include <(?!ATen/ops/\w+_ops\.h).*)", re.M)
# `at::zeros` stands for `torch::zeros`, which differs only for autograd. A file in quotes may use any name.
_NEEDS_ALL = re.compile(r'requires_grad|autograd|#\s*include\s*"')
# `torch::tensor` and `at::tensor` choose different types.
_NEVER = frozenset({"tensor"})


def suit(source: str) -> bool:
    return not _NEEDS_ALL.search(source)


def for_both_compilers(include: Path, source: str) -> dict[str, str]:
    """By path, the headers to put ahead of `include`, which is PyTorch's."""
    called = [include / f"ATen/ops/{name}.h" for name in sorted(_operators_in(source) | {"empty_like"})]
    parts = [*filter(Path.is_file, called), include / "ATen/TensorOperators.h"]
    parts.append(include / "torch/csrc/api/include/torch/types.h")
    text = _CORE + "".join(_OTHER_INCLUDES.sub("", part.read_text()) for part in parts)
    return {"lean_torch.h": text} | dict.fromkeys(_REPLACED, "#include <lean_torch.h>\n")


def for_nvcc(include: Path, source: str) -> dict[str, str]:
    """The tensor class declares all its methods, but defines only those that may be called."""
    text = (include / _TENSOR).read_text()
    bodies = re.findall(r"return .*", _METHOD.sub("", text))
    used = _operators_in("\n".join([source, *bodies, (include / "ATen/TensorOperators.h").read_text()]))
    used = {name for name in used if (include / f"ATen/ops/{name}_ops.h").is_file()}
    includes = "".join(f"#include <ATen/ops/{name}_ops.h>\n" for name in sorted(used))
    text = _METHOD.sub(lambda method: method[0] * (_operator(method[1]) in used), text)
    return {_TENSOR: text.replace("#include <ATen/MethodOperators.h>", f"#include <ATen/core/ATen_fwd.h>\n{includes}")}


def _operators_in(source: str) -> set[str]:
    """Unqualified calls count, since a function of the source may clash with PyTorch's of the same name."""
    return set(map(_operator, re.findall(r"(\w+)\s*\(", source))) - _NEVER


def _operator(function: str) -> str:
    """As its header is named."""
    if function.endswith("__"):
        return function.strip("_")
    return re.sub(r"(_symint)?(_outf?|_)?$", "", function)

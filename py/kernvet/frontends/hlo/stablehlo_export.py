"""StableHLO as HLO, operation for operation. Imports jaxlib, so it belongs in a worker.

XLA's exporter simplifies as it goes, and can be as wrong as any pass. So each operand is hidden from it behind a
custom call, which is taken out of the text afterwards. A real run meets the simplifier again when XLA compiles.
"""

import re
from collections.abc import Iterator
from typing import Any

from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir

_SCREEN = "kernvet_screen"
_SCREEN_LINE = re.compile(
    rf'^ *(%[\w.-]+) = .* custom-call\([^%]*(%[\w.-]+)\), custom_call_target="{_SCREEN}".*\n', re.MULTILINE
)
_AT_THE_ROOT = re.compile(rf'custom-call(\([^%\n]*%[\w.-]+\)), custom_call_target="{_SCREEN}".*')
_NAME = re.compile(r"%[\w.-]+")
# HLO has these only where the exporter can work out the shapes that they are given.
_TAKES_A_SHAPE = re.compile(r"\w+\.(real_dynamic_slice|dynamic_(?!slice|update_slice)\w+)")


def to_text(module: Any) -> str:
    """Of an HLO module."""
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    return str(module.to_string(options))


def as_written(module: Any) -> str:
    """HLO text for an MLIR module, which is left as it is."""
    with module.context:
        copy = module.operation.clone()
        _screen_operands(list(_operations(copy)))
        source = copy.get_asm(binary=True, enable_debug_info=True)
    text = to_text(_jax.mlir.mlir_module_to_xla_computation(source).get_hlo_module())
    screened = dict(_SCREEN_LINE.findall(text))

    def original(match: re.Match[str]) -> str:
        name = match[0]
        while name in screened:
            name = screened[name]
        return name

    # One is left where the last operation did nothing, and so was not exported.
    return _NAME.sub(original, _AT_THE_ROOT.sub(r"copy\1", _SCREEN_LINE.sub("", text)))


def _operations(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation
                yield from _operations(child.operation)


def _screen_operands(operations: list[Any]) -> None:
    target, needed_as_shapes = ir.StringAttr.get(_SCREEN), set[Any]()
    for number, operation in enumerate(reversed(operations)):
        if _TAKES_A_SHAPE.fullmatch(operation.name) or not needed_as_shapes.isdisjoint(operation.results):
            needed_as_shapes.update(operation.operands)
        elif operation.name.startswith(("stablehlo.", "chlo.", "mhlo.")) and not operation.name.endswith(".return"):
            for position, operand in enumerate(list(operation.operands)):
                if isinstance(operand.type, ir.RankedTensorType):
                    # The tag keeps two screens of one value from being merged.
                    tag = ir.StringAttr.get(f"{number} {position}")
                    attributes: Any = {"call_target_name": target, "backend_config": tag}
                    with ir.InsertionPoint(operation), operation.location:
                        screen = ir.Operation.create("stablehlo.custom_call", [operand.type], [operand], attributes)
                    operation.operands[position] = screen.result

"""Where rules are registered.

A rule gets every positional argument of the schema, and may call PyTorch's operators, which are traced in turn.
In-place and `out=` variants need no rule. A rule for a packet, such as `aten.sort`, serves all its overloads.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch._prims  # Registers the `prims` namespace.

aten, prims = torch.ops.aten, torch.ops.prims

RULES: dict[object, Callable[..., Any]] = {}

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def rule(*operators: object) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register

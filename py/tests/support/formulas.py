"""Programs written as Python functions over a domain, to test the fuzzer with no compiler."""

import numpy as np

import kernvet
from kernvet.frontends.program import Program
from kernvet.spec import sizes
from kernvet.values.ops import Op
from kernvet.values.outcome import Outcome


class Arithmetic:
    """`m.add(x, 1)` is the domain's ADD, with numbers taking the type of the first operand."""

    def __init__(self, domain):
        self.domain = domain

    def __getattr__(self, name):
        def apply(first, *others):
            operands = (np.array(other, first.dtype) if isinstance(other, int | float) else other for other in others)
            return self.domain.apply(Op[name.upper()], first, *operands)

        return apply

    def total(self, value):
        return self.domain.reduce(Op.ADD, value)[..., None]

    def largest(self, value):
        return self.domain.reduce(Op.MAX, value)[..., None]


class Formula(Program):
    """`function(m, **inputs)` gives the output `y`, or a whole Outcome."""

    def __init__(self, function, args, constants=(), **attributes):
        self.kernel = kernvet.ptx_kernel(src=__file__, entry="formula", args=args, grid=[1], block=[1], **attributes)
        self.case = sizes.cases(self.kernel)[0]
        self._function, self._constants = function, constants

    def interpret(self, domain, inputs, deadline):
        result = self._function(Arithmetic(domain), **inputs)
        return result if isinstance(result, Outcome) else Outcome({"y": result})

    def constants(self):
        return self._constants

"""Gives a name to each size that a KernelBench problem writes as a bare number, so that it can be changed."""

import ast

# Up to this, an integer is more likely an axis, a stride or a window than a size.
LEAST_SIZE = 4
_FUNCTIONS = ("get_inputs", "get_init_inputs")


class _Namer(ast.NodeTransformer):
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self.assignments: list[ast.stmt] = []

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if type(node.value) is not int or node.value <= LEAST_SIZE:
            return node
        name = f"{self._owner}_{len(self.assignments)}"
        self.assignments.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node), node))
        return ast.copy_location(ast.Name(name, ast.Load()), node)


def named(module: ast.Module) -> ast.Module:
    """`shape = (8, 4096)` gets `shape_0` and `shape_1`, and the first number in `get_inputs` is `get_inputs_0`."""
    body: list[ast.stmt] = []
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(owner)], ast.Tuple() | ast.List()):
                namer = _Namer(owner)
            case ast.FunctionDef(owner) if owner in _FUNCTIONS:
                namer = _Namer(owner)
            case _:
                body.append(statement)
                continue
        changed = namer.visit(statement)
        body += [*namer.assignments, changed]
    return ast.fix_missing_locations(ast.Module(body, []))

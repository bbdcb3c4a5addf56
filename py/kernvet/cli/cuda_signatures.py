"""Drafts a CUDA kernel's `args` from what the compiler says of its parameters."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kernvet.cli import pointer_roles
from kernvet.cli.signatures import TODO, Draft
from kernvet.frontends import symbols
from kernvet.frontends.cuda import debug_info
from kernvet.frontends.cuda.build import Build
from kernvet.frontends.cuda.debug_info import Field, Type
from kernvet.frontends.cuda.nvcc import Nvcc
from kernvet.frontends.cuda.outline import Definition
from kernvet.frontends.ptx.program import parse
from kernvet.spec import dtypes
from kernvet.spec.kernel import Kernel
from kernvet.spec.type_names import find_type
from kernvet.support.errors import InputError

_IS_TYPE = re.compile(r"(typename|class)\b[\s.]*(\w*\s*(=.*)?)$")


def of_cuda(kernel: Kernel) -> Draft:
    stem = kernel.entry.partition("<")[0]
    named = [each for each in Nvcc(kernel, {}).kernels() if f"::{each.name}".endswith(f"::{stem}")]
    template = named[0] if len(named) == 1 and named[0].template_parameters and stem == kernel.entry else None
    build = _some_instance(kernel, template) if template else Build(kernel, {})
    module = parse(build.ptx, f"{kernel.name}.ptx")
    signature = Draft(kernel.entry)
    signature.learn_launch(module, build.symbol)
    if template:
        _add_template_sizes(signature, template, symbols.source_name(build.symbol))
    formals = debug_info.parameters(build.nvcc.with_debug_info(build.epilogue), build.symbol)
    roles = pointer_roles.roles_in(module.functions[build.symbol])
    texts = template.parameters if template else []
    for position, formal in enumerate(formals):
        # Where the source has a template's type, so does the draft.
        words = re.findall(r"\w+", "".join(texts[position : position + 1]))
        types = {str(signature.sizes[word][0]): word for word in words if word in signature.sizes}
        types = {} if formal.type.fields else types
        own_roles = {offset: role for (at, offset), role in roles.items() if at == position}
        signature.args.append(_Drafter(signature, types, own_roles).argument(formal))
    return signature


def _some_instance(kernel: Kernel, template: Definition) -> Build:
    """One that the file makes itself, or else one with plain arguments."""
    present = re.findall(r"\.entry\s+([\w$]+)", Nvcc(kernel, {}).whole().ptx)
    if instances := symbols.matching(template.name, present):
        floats = [symbol for symbol in instances if "<float" in symbols.source_name(symbol)]
        return Build(replace(kernel, entry=(floats or instances)[0]), {})
    guesses = [
        "float" if _IS_TYPE.match(each) else "true" if each.startswith("bool") else "32"
        for each in template.template_parameters
        if "=" not in each
    ]
    entry = f"{template.name}<{', '.join(guesses)}>"
    try:
        return Build(replace(kernel, entry=entry), {})
    except InputError as error:
        remedy = f"Name an instance with --entry. The parameters are <{', '.join(template.template_parameters)}>."
        raise InputError(f"`{entry}` does not compile: {error.message}", error.place, remedy) from None


def _add_template_sizes(signature: Draft, template: Definition, instance: str) -> None:
    """Each argument that is a number or an element type becomes a size. The others stay as they are."""
    arguments = symbols.template_arguments(instance)
    if len(arguments) == len(template.template_parameters):
        for position, parameter in enumerate(template.template_parameters):
            name, argument = re.findall(r"\w+", parameter.partition("=")[0])[-1], arguments[position]
            number, dtype = re.fullmatch(r"(-?\d+)[ul]*", argument), find_type(argument)
            value = int(number[1]) if number else None if dtype is None else dtypes.name_of(dtype)
            if name != parameter and value is not None:
                signature.sizes[name] = [value]
                arguments[position] = name
    signature.entry += f"<{', '.join(arguments)}>"


class _Drafter:
    """For one parameter. `roles` are by offset in it."""

    def __init__(self, signature: Draft, types: dict[str, str], roles: dict[int, str]) -> None:
        self._signature, self._types, self._roles = signature, types, roles

    def argument(self, field: Field, start: int = 0, outer: str = "") -> str:
        """`outer` is the names of the structs around it."""
        name, kind = field.name, field.type
        if kind.pointee:
            role = "in" if kind.pointee.is_const else self._roles.get(start, TODO)
            numbers = list(_numbers(kind.pointee))
            element = self._types.get(numbers[0], numbers[0]) if len(set(numbers)) == 1 and numbers[0] else TODO
            return f"{name}: {role} {element}[{TODO}{f', {len(numbers)}' if element != TODO and numbers[1:] else ''}]"
        if kind.number:
            # Two structs may have fields of one name, which are not one size.
            size = outer + name if name in self._signature.sizes else name
            return self._signature.scalar(name, self._types.get(kind.number, kind.number), size)
        return f"{name}: {{{', '.join(self._fields(name, kind, start, f'{outer}{name}_'))}}}"

    def _fields(self, name: str, struct: Type, start: int, path: str) -> Iterator[str]:
        """With padding wherever the compiler leaves more than the declared types would."""
        end = 0
        for field in (each for each in struct.fields if any(_numbers(each.type))):
            if field.offset != end + -end % _alignment(field.type):
                yield from _padding(end, field.offset)
            own_name = f"{name}_{field.name}" if field.name.isdigit() else field.name
            yield self.argument(replace(field, name=own_name), start + field.offset, path)
            end = field.offset + field.type.size
        if struct.size != end + -end % _alignment(struct):
            yield from _padding(end, struct.size)


def _padding(start: int, end: int) -> Iterator[str]:
    while start < end:
        width = next(width for width in (8, 4, 2, 1) if start % width == end % width == 0)
        yield f"pad{start}: u{8 * width} = 0"
        start += width


def _numbers(kind: Type) -> Iterator[str]:
    """The type of each number in it. A pointer is one."""
    if not kind.fields:
        yield "u64" if kind.pointee else kind.number
    for field in kind.fields:
        yield from _numbers(field.type)


def _alignment(kind: Type) -> int:
    return max((dtypes.BY_NAME[number].itemsize for number in _numbers(kind) if number), default=1)

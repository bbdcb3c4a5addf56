"""Random numbers. `randn`, `rand` and `randint` give what they give on the GPU, since tests' tolerances suit those."""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.pytorch import native

_BLOCK, _WORDS = 256, 4
_SMALL_RANGE = 1 << 28
_UNIT = 2.0**-32


def _rounds(
    tensor: torch.Tensor, generator: torch.Generator, convert: Callable[[torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """Each thread of PyTorch's kernel has a sequence of its own, and fills four cells that lie a grid apart."""
    model, count = device.current().model, tensor.numel()
    threads = min(count + -count % _BLOCK, model.processors * model.threads_per_processor)
    in_memory = tensor.permute(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis)))
    cells = in_memory.view(-1) if in_memory.is_contiguous() else tensor.new_empty(count)
    words = torch.empty(_WORDS, min(count, threads), dtype=torch.uint32)
    for part in cells.split(_WORDS * threads):
        numbers = generator.initial_seed(), generator.get_offset() // _WORDS, words.shape[1], words.data_ptr()
        native.library().kernvet_philox(*map(ctypes.c_uint64, numbers))
        generator.set_offset(generator.get_offset() + _WORDS)
        part.copy_(convert(words).view(-1)[: len(part)])
    if not in_memory.is_contiguous():
        in_memory.copy_(cells.view(in_memory.shape))
    return tensor


def _uniforms(words: torch.Tensor) -> torch.Tensor:
    """Above 0, and up to 1."""
    return words.float().add_(0.5).mul_(_UNIT)


def _normal(generator: torch.Generator, tensor: torch.Tensor, mean: float = 0, std: float = 1) -> torch.Tensor | None:
    def box_muller(words: torch.Tensor) -> torch.Tensor:
        uniforms = _uniforms(words)
        radii, angles = uniforms[::2].log().mul_(-2).sqrt_(), uniforms[1::2] * math.tau
        return torch.stack((angles.sin(), angles.cos()), 1).mul_(radii[:, None]).mul_(std).add_(mean)

    return _rounds(tensor, generator, box_muller) if _is_single(tensor) and std >= 0 else None


def _uniform(generator: torch.Generator, tensor: torch.Tensor, low: float = 0, high: float = 1) -> torch.Tensor | None:
    if not (_is_single(tensor) and low <= high):
        return None
    start, end, width = torch.tensor([low, high, high - low], dtype=tensor.dtype).tolist()

    def scaled(words: torch.Tensor) -> torch.Tensor:
        values = _uniforms(words).mul_(width).add_(start).to(tensor.dtype)
        return values.masked_fill_(values == end, start)

    return _rounds(tensor, generator, scaled)


def _integers(
    generator: torch.Generator, tensor: torch.Tensor, low: int, high: int | None = None
) -> torch.Tensor | None:
    if (
        tensor.dtype not in (torch.int32, torch.int64)
        or high is None
        or not -_SMALL_RANGE < low < high < low + _SMALL_RANGE
        or high > _SMALL_RANGE
    ):
        return None
    return _rounds(tensor, generator, lambda words: words.long().remainder_(high - low).add_(low))


def _is_single(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)


# Each gives None for the arguments that it leaves to the CPU's kernel.
_AS_ON_THE_GPU: dict[str, Callable[..., torch.Tensor | None]] = {
    "aten::normal_": _normal,
    "aten::uniform_": _uniform,
    "aten::random_.from": _integers,
}


def drawn(name: str, kernel: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any], advances: bool) -> Any:
    """Calls a random operator. Unless it `advances`, the generator is left as it was."""
    given = next((each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Generator)), None)
    generator = given or torch.cuda.default_generators[0]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    arguments = [None if each is given else each for each in arguments]
    keywords = {key: None if each is given else each for key, each in keywords.items()}
    offset, exact = generator.get_offset(), _AS_ON_THE_GPU.get(name)
    try:
        if (
            exact
            and arguments[0].numel()
            and 0 not in arguments[0].stride()
            and (result := exact(generator, *arguments)) is not None
        ):
            return result
        with _cpu_seeded_from(generator):
            return kernel(*arguments, **keywords)
    finally:
        if not advances:
            generator.set_offset(offset)


@contextlib.contextmanager
def _cpu_seeded_from(generator: torch.Generator) -> Iterator[None]:
    own = torch.default_generator.get_state()
    torch.default_generator.manual_seed(hash((generator.initial_seed(), generator.get_offset())))
    generator.set_offset(generator.get_offset() + _WORDS)
    try:
        yield
    finally:
        torch.default_generator.set_state(own)

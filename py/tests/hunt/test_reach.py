"""A patch counts as a change to a kernel only if it touches what the kernel depends on."""

import pytest

from kernvet.hunt.kernels.reach import reached_from


def reached(body):
    source = "__device__ int unused() { return 1; }\n__global__ void k(int* y) { " + body + " }"
    return [part.text for part in reached_from("k", {"k.cu": source})]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("y[0] = 1; /* unused() */", "y[0] = 1; // why\n", True),
        ("y[0] = '\"'; /* \"a */", "y[0] = '\"'; /* \"b */", True),
        ('asm("// a\\n exit;");', 'asm("// a\\n trap;");', False),
        ('asm(R"(// a "\n /* exit; */)");', 'asm(R"(// a "\n /* trap; */)");', False),
    ],
)
def test_comments_do_not_count_and_strings_do(one, other, is_same):
    assert len(reached(one)) == 1
    assert (reached(one) == reached(other)) == is_same

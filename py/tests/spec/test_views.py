import itertools
import random

import numpy as np
import pytest

from kernvet import InputError
from support.declarations import only_case


def test_a_view_is_refused_exactly_if_two_cells_share_an_address():
    rng, refused = random.Random(0), 0
    for _ in range(400):
        shape = [rng.randint(1, 5) for _ in range(rng.randint(1, 4))]
        strides = [rng.randint(-20, 20) for _ in shape]
        addresses = [np.dot(cell, strides) for cell in itertools.product(*map(range, shape))]
        argument = f"x: in f32{shape} strides({', '.join(map(str, strides))}) offset({-min(addresses)})"
        if len(set(addresses)) == len(addresses):
            assert only_case(argument).buffers[0].steps == tuple(strides)
        else:
            refused += 1
            with pytest.raises(InputError, match="share an address"):
                only_case(argument)
    assert 50 < refused < 350

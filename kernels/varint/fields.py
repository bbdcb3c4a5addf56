import numpy as np


def starts(rng, size, count):
    """Fields begin anywhere, and at each of the last bytes. The message stays free, so a proof covers all of them."""
    last = np.arange(size)[-min(count, 9) :]
    return {"starts": np.sort(np.concatenate([rng.integers(size, size=count - len(last)), last]))}

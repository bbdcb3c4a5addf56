import numpy as np


def pattern(rng, rows, cols, entries):
    """A few rows hold most of the entries, and some hold none, as in the graph of a real network."""
    lengths = rng.multinomial(entries, rng.dirichlet(np.full(rows, 0.7)))
    columns = [np.sort(rng.integers(cols, size=length)) for length in lengths]
    return {"offsets": np.concatenate([[0], np.cumsum(lengths)]), "columns": np.concatenate(columns)}

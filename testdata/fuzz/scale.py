from scale_factor import FACTOR


def scale(x):
    return FACTOR * x

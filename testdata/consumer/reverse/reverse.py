from orders import BACKWARDS


def reverse(x):
    return x[BACKWARDS]

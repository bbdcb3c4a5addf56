from rules.tests.library.factor import FACTOR


def scale(values):
    return FACTOR * values

"""Checks the keys of `known_findings`, `allow_unknown` and `skip`. Each function returns what is wrong, or None."""

load(":text.bzl", "suggest")
load(":vocabulary.bzl", "KINDS", "TESTS")

_GRAMMAR = 'Write "TEST: KIND", then any of `at PLACE`, `if jaxlib<0.12` and `flaky`, as in "fuzz_x86: race at k.cu:20".'

def covers(key, test):
    """Whether a key such as `layout` means a test such as `layout_x86`."""
    return key == test or (key in ("fuzz", "layout") and test.startswith(key + "_"))

def test_name_problem(name):
    return None if name in TESTS else "unknown test `%s`. %s" % (name, suggest(name, TESTS))

def known_finding_problem(key):
    """Checks one key of `known_findings`.

    Args:
      key: "TEST: KIND [at PLACE] [if CONDITION] [flaky]".

    Returns:
      What is wrong, or None.
    """
    test, colon, rest = key.partition(":")
    parts = [part.strip("[]") for part in rest.replace("\t", " ").split(" ") if part]
    if not colon or not parts or " " in test.strip():
        return "expected a test and a kind of finding. " + _GRAMMAR
    if parts[0] not in KINDS:
        return "unknown kind of finding `%s`. %s" % (parts[0], suggest(parts[0], KINDS))
    if len(parts) > 1 and parts[1] not in ("at", "if", "flaky"):
        return "unknown word `%s`. %s" % (parts[1], _GRAMMAR)
    if parts[-1] in ("at", "if"):
        return "nothing follows `%s`. %s" % (parts[-1], _GRAMMAR)
    if "if" in parts and not parts[parts.index("if") + 1].startswith("jaxlib"):
        return "unknown condition. Write `if jaxlib<0.12` or `if jaxlib>=0.11,<0.12.1`."
    return test_name_problem(test.strip())

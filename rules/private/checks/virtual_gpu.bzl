"""Finds the mistakes in a call of virtual_gpu_test. Each function returns what is wrong, or None."""

load(":attributes.bzl", "as_list")
load(":text.bzl", "suggest")
load(":vocabulary.bzl", "ARCHS", "KINDS")

DEFAULT_ARCH = "sm_80"
COMPILED_SUFFIXES = ["cu", "c", "cc", "cpp", "cxx"]

_ONLY_FOR_PROGRAMS = ["hdrs", "includes", "defines", "copts", "linkopts"]
_ONLY_FOR_PYTEST = ["imports", "seconds", "shard_count"]
_GRAMMAR = 'Write "KIND", then any of `at PLACE` and `flaky`, as in "race at k.cu:20" or "sm_90: race at k.cu:20".'

def _with_suffix(given, suffixes):
    return [str(src) for src in as_list(given["srcs"]) if str(src).rpartition(".")[2] in suffixes]

def runs_pytest(given):
    return bool(_with_suffix(given, ["py"]))

def _sources_problem(given):
    python, others = _with_suffix(given, ["py"]), _with_suffix(given, COMPILED_SUFFIXES + ["h", "cuh", "hpp"])
    if python and others:
        return "`srcs` has both %s and %s. Put the sources that a test builds in `data`." % (python[0], others[0])
    if python and all([src.replace(":", "/").rpartition("/")[2] in ("conftest.py", "__init__.py") for src in python]):
        return '`srcs` has no file of tests. Add one, such as "test_ops.py".'
    for key in _ONLY_FOR_PROGRAMS if python else []:
        if key in given:
            return "`%s` is for a CUDA program, and `srcs` has pytest files. A test builds its extension itself, from `data`." % key
    for key in [] if python else _ONLY_FOR_PYTEST:
        if key in given:
            return "`%s` is for pytest, and `srcs` names no .py file. Remove it." % key
    return None

def _arch_problem(archs):
    if not archs:
        return '`arch` is an empty list, so nothing would be tested. Write arch = ["%s"].' % DEFAULT_ARCH
    for index, arch in enumerate(archs):
        if arch not in ARCHS:
            if arch.rstrip("af") in ARCHS:
                return 'arch names a GPU, so write "%s". A program asks for its extra instructions with copts = ["-arch=%s"].' % (arch.rstrip("af"), arch)
            return "there is no virtual GPU `%s`. Choose from %s." % (arch, ", ".join(ARCHS))
        if arch in archs[:index]:
            return "arch %r is listed twice. Remove one." % arch
    return None

def _known_finding_problem(key, reason, archs):
    words = [word for word in key.replace("\t", " ").split(" ") if word]
    if words and words[0].endswith(":"):
        arch = words.pop(0)[:-1]
        if arch not in archs:
            return "`%s` is not in `arch`. %s" % (arch, _GRAMMAR)
    if not words:
        return "expected a kind of finding. " + _GRAMMAR
    if words[0] not in KINDS:
        return "unknown kind of finding `%s`. %s" % (words[0], suggest(words[0], KINDS))
    clauses = words[1:-1] if words[-1] == "flaky" else words[1:]
    if clauses and (clauses[0] != "at" or len(clauses) == 1 or "if" in clauses):
        return "cannot read `%s`. %s" % (" ".join(clauses), _GRAMMAR)
    return None if reason.strip() else "the reason is empty. Say why."

def virtual_gpu_problem(given):
    """Checks a whole call, whose attributes have the right types.

    Args:
      given: the macro's attributes.

    Returns:
      The first mistake and its remedy, or None.
    """
    archs = as_list(given.get("arch", DEFAULT_ARCH))
    problem = _sources_problem(given) or _arch_problem(archs)
    for key, reason in [] if problem else given.get("known_findings", {}).items():
        problem = _known_finding_problem(key, reason, archs)
        if problem:
            return "known_findings %r: %s" % (key, problem)
    return problem

"""Finds the mistakes in a call of a macro. Each function returns what is wrong, or None."""

load("//rules/private:jax_releases.bzl", "RELEASES", "RELEASES_WITH_PLUGINS")
load(":arguments.bzl", "argument_names", "arguments_problem", "expression_problem")
load(":attributes.bzl", "ATTRIBUTES", "LAYOUT_PROGRAM", "MACROS", "as_list", "size_grids")
load(":expectations.bzl", "known_finding_problem", "test_name_problem")
load(":text.bzl", "did_you_mean", "is_name", "suggest")
load(":virtual_gpu.bzl", "virtual_gpu_problem")

def _first(problems):
    found = [problem for problem in problems if problem]
    return found[0] if found else None

def _at(place, problem):
    return problem and "%s: %s" % (place, problem)

def _unknown_attribute(macro, key, allowed):
    others = [name for name, other in MACROS.items() if key in other.attributes]
    advice = did_you_mean(key, allowed) or (others and "It belongs to %s." % ", ".join(others))
    return "there is no attribute `%s`. %s" % (key, advice or "It takes %s." % ", ".join(macro.attributes))

def _keywords_problem(macro, given):
    allowed = macro.attributes + macro.bazel_attributes
    for key, value in given.items():
        if key not in allowed:
            return _unknown_attribute(macro, key, allowed)
        if key in macro.types and not macro.types[key].accepts(value):
            wanted = macro.types[key]
            return "`%s` must be %s, not %r. Write %s = %s." % (key, wanted.kind, value, key, wanted.example)
    if "src" in given and "srcs" in given:
        return "both `src` and `srcs` are given. Keep one."
    needs_program = "binary" in macro.attributes and "binary" not in given
    for key in macro.required + (MACROS["layout_binary"].required if needs_program else []):
        # The empty workload is a run with no arguments, and a kernel may have none either.
        absent = [None] if key == "held_out" else [None, ""] if key == "args" else [None, "", [], ()]
        if given.get(key) in absent and not (key == "src" and given.get("srcs")):
            return "`%s` is missing. Add %s = %s." % (key, key, macro.types[key].example)
    return None

def _axis_problem(name, choices):
    values = as_list(choices)
    if type(name) != "string" or not is_name(name):
        return "this is not a name. Use letters, digits and underscores."
    if not values:
        return "there are no values, so nothing would be tested. List at least one."
    for value in values:
        if type(value) not in ("int", "float", "bool", "string"):
            return '%r is not a number or a type. Write a list such as [1, 128] or ["f32"], or a range, "1..4096".' % (value,)
        if type(value) == "string" and ".." in value:
            first, _, last = [end.strip() for end in value.partition(" step")[0].partition("..")]
            if len(values) > 1:
                return 'a range cannot be an item of a list. Write "%s" alone, in a dict of its own.' % value
            if not first or not last or (first.isdigit() and last.isdigit() and int(first) > int(last)):
                return 'the range is empty. Write both ends, the smaller first, as in "1..4096".'
    return None

def _sizes_problem(given):
    for grid in size_grids(given):
        for name, choices in grid.items():
            if name in given.get("let", {}):
                return "`%s` is in both `sizes` and `let`. Remove one of the two." % name
            if _axis_problem(name, choices):
                return _at("sizes %r" % name, _axis_problem(name, choices))
    if given.get("sizes") in ([], ()):
        return "`sizes` is an empty list, so nothing would be tested. List a dict of sizes, or leave `sizes` out."
    return None

def _expressions_problem(macro, given):
    args = as_list(given.get("args", []))
    names = [name for grid in size_grids(given) for name in grid]

    # A Triton kernel's source may bring names of its own, with its autotuner's configs.
    names = names + list(given.get("let", {})) + argument_names(args) if names and macro.language != "triton" else None
    expressions = [(key, item) for key in ("grid", "block", "cluster", "shared_bytes", "num_warps", "num_stages", "assume") for item in as_list(given.get(key, []))]
    expressions += [("let", item) for item in given.get("let", {}).values()]
    return arguments_problem(args, names) or _first([
        # Assumptions may also name the buffers inside a struct or a module.
        _at("%s %r" % (key, item), expression_problem(str(item), None if key == "assume" else names))
        for key, item in expressions
    ])

def _expectations_problem(given):
    checks = {"allow_unknown": test_name_problem, "known_findings": known_finding_problem, "skip": test_name_problem}
    return _first([
        _at("%s %r" % (attribute, key), check(key) or (not reason.strip() and "the reason is empty. Say why."))
        for attribute, check in checks.items()
        for key, reason in given.get(attribute, {}).items()
    ])

def _executors_problem(macro, given):
    if "executors" in given and not given["executors"]:
        return '`executors` is empty. Write executors = ["x86"], or turn a test off with `skip`.'
    return _first([
        "it cannot run on the executor `%s`. %s" % (executor, suggest(executor, macro.executors))
        for executor in as_list(given.get("executors", []))
        if executor not in macro.executors
    ])

def _jax_problem(given):
    releases, validated = as_list(given.get("jaxlib", [])), as_list(given.get("validate", []))
    if "jaxlib" in given and not releases:
        return "`jaxlib` is an empty list, so nothing would be tested. List a release, or leave `jaxlib` out."
    for device in validated:
        if device not in ("gpu", "tpu"):
            return "validate: there is no compiler for `%s`. Choose from gpu, tpu; `equiv` always validates XLA:CPU." % device
    devices = [executor for executor in as_list(given.get("executors", [])) + validated if executor != "x86"]
    for index, release in enumerate(releases):
        if release not in RELEASES:
            return "jaxlib %r is not pinned. Choose from %s." % (release, ", ".join(RELEASES))
        if release in releases[:index]:
            return "jaxlib %r is listed twice. Remove one." % release
        if devices and release not in RELEASES_WITH_PLUGINS:
            return "jaxlib %r has no pinned %s plugin. Choose from %s." % (release, devices[0], ", ".join(RELEASES_WITH_PLUGINS))
    return None

def _combinations_problem(macro, given):
    for key in LAYOUT_PROGRAM if "binary" in given else []:
        if key in given and key != "data":
            return "`%s` describes the program, and `binary` has done that. Move it to the layout_binary." % key
    if "programs" in given and "seconds" in given:
        return "both `programs` and `seconds` are given. Keep `programs` for a test that is the same each time."
    for name in [each for each in ["inputs", "ensure"] if each in given]:
        file, _, function = given[name].rpartition(":")
        if not file or file.startswith("//") and ":" not in file and function.endswith(".py") or not is_name(function):
            return '%s %r names no function. Write %s = "file.py:function".' % (name, given[name], name)
    if given.get("bind") and "reference" not in given:
        return '`bind` renames the arguments of a reference, and there is none. Add reference = ":name".'
    if macro.language in ("jax", "torch") and "args" not in given:
        for key in ("reference", "known_findings", "jaxlib", "validate", "grad"):
            if given.get(key):
                return "without `args` it gets no tests, so `%s` would do nothing. Add args = %s." % (key, ATTRIBUTES["args"].example)
    return None

def declaration_problem(macro_name, given):
    """Checks a whole call.

    Args:
      macro_name: a key of MACROS.
      given: its attributes, without `name` and without those that are None.

    Returns:
      The first mistake and its remedy, or None.
    """
    macro = MACROS[macro_name]
    if macro_name == "virtual_gpu_test":
        return _keywords_problem(macro, given) or virtual_gpu_problem(given)
    return (
        _keywords_problem(macro, given) or
        _sizes_problem(given) or
        _expressions_problem(macro, given) or
        _expectations_problem(given) or
        _executors_problem(macro, given) or
        _jax_problem(given) or
        _combinations_problem(macro, given)
    )

def checked(macro_name, name, attributes):
    """Fails on a mistake.

    Args:
      macro_name: a key of MACROS.
      name: of the target.
      attributes: the macro's others.

    Returns:
      Those that are not None.
    """
    given = {key: value for key, value in attributes.items() if value != None}
    problem = declaration_problem(macro_name, given)
    if problem:
        fail('%s "%s": %s' % (macro_name, name, problem))
    return given

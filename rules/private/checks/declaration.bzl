"""Finds the mistakes in a call of a kernel macro. Each function returns what is wrong, or None."""

load(":arguments.bzl", "argument_names", "arguments_problem", "expression_problem")
load(":attributes.bzl", "ATTRIBUTES", "MACROS", "TEST_ATTRIBUTES", "as_list", "size_grids")
load(":expectations.bzl", "known_finding_problem", "test_name_problem")
load(":text.bzl", "did_you_mean", "is_name", "suggest")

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
    allowed = macro.attributes + TEST_ATTRIBUTES
    for key, value in given.items():
        if key not in allowed:
            return _unknown_attribute(macro, key, allowed)
        if key in ATTRIBUTES and not ATTRIBUTES[key].accepts(value):
            wanted = ATTRIBUTES[key]
            return "`%s` must be %s, not %r. Write %s = %s." % (key, wanted.kind, value, key, wanted.example)
    if "src" in given and "srcs" in given:
        return "both `src` and `srcs` are given. Keep one."
    for key in macro.required:
        if given.get(key, "") == "" and not (key == "src" and given.get("srcs")):
            return "`%s` is missing. Add %s = %s." % (key, key, ATTRIBUTES[key].example)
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

def _expressions_problem(given):
    args = as_list(given.get("args", []))
    names = [name for grid in size_grids(given) for name in grid]
    names = names + list(given.get("let", {})) + argument_names(args) if names else None
    expressions = [(key, item) for key in ("grid", "block", "shared_bytes", "assume") for item in as_list(given.get(key, []))]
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

def _combinations_problem(macro, given):
    if "inputs" in given:
        file, _, function = given["inputs"].rpartition(":")
        if not file or file.startswith("//") and ":" not in file and function.endswith(".py") or not is_name(function):
            return 'inputs %r names no function. Write inputs = "file.py:function".' % given["inputs"]
    if given.get("bind") and "reference" not in given:
        return '`bind` renames the arguments of a reference, and there is none. Add reference = ":name".'
    if macro.language == "jax" and "args" not in given:
        for key in ("reference", "known_findings"):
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
    return (
        _keywords_problem(macro, given) or
        _sizes_problem(given) or
        _expressions_problem(given) or
        _expectations_problem(given) or
        _executors_problem(macro, given) or
        _combinations_problem(macro, given)
    )

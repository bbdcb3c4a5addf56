"""Checks the outline of `args`, and the names in expressions. Python parses both in full when the kernel is built.

Each function returns what is wrong, or None. None of them may refuse what Python accepts.
"""

load(":text.bzl", "blanked", "did_you_mean", "is_name", "split_outside_brackets", "suggest", "words")
load(":vocabulary.bzl", "BUILT_IN_NAMES", "TYPES")

_ROLES = ["in", "out", "inout", "scratch"]
_MODIFIERS = ["partial", "aliases", "strides", "offset", "box", "swizzle"]
_TENSOR_MAP = "tensormap"
_EXAMPLES = 'Write "x: in f32[rows, cols]", "y: out f32[n]" or "n: s32 = cols".'
_UNPAIRED = "its brackets do not pair up."

def _leaves(text):
    """The name and declaration of an argument and of each field inside it. A struct's own declaration is "{}"."""
    pending, leaves = [("", text)], []
    for _ in range(len(text) + 1):  # Starlark has neither recursion nor `while`.
        if not pending:
            break
        prefix, item = pending.pop(0)
        name, _colon, rest = [part.strip() for part in item.partition(":")]
        if is_name(name) and blanked(rest).replace(" ", "") == "{}":
            pending += [(prefix + name + ".", field) for field in split_outside_brackets(rest[1:-1])]
            rest = "{}"
        leaves.append((prefix + name, rest))
    return leaves

def argument_names(args):
    """The names that `args` declares, with those of fields both in full and alone."""
    full = [name for text in args if blanked(text) != None for name, _ in _leaves(text)]
    return full + [name.rpartition(".")[2] for name in full]

def expression_problem(text, names):
    """Checks brackets and names.

    Args:
      text: an expression.
      names: those declared, or None for a kernel that has no sizes and may get them from one that refers to it.

    Returns:
      What is wrong, or None.
    """
    if "'" in text or '"' in text:
        return None
    if blanked(text) == None:
        return _UNPAIRED
    if not text.strip():
        return "it is empty. Write a number or an expression."
    for word in words(text) if names != None else []:
        if is_name(word) and word not in names and word not in BUILT_IN_NAMES and word.lower() not in TYPES:
            advice = did_you_mean(word, names + BUILT_IN_NAMES) or 'Declare it: sizes = {"%s": [...]}.' % word
            return "unknown name `%s`. %s" % (word, advice)
    return None

def _type_problem(text, names):
    if not text:
        return "a type is missing. " + _EXAMPLES
    if not is_name(text) or text.lower() in TYPES or text in (names or []):
        return None
    nearest = did_you_mean(text, TYPES + (names or []))
    if names == None and not (nearest and text[-1].isdigit() and len(text) > 2):
        return None
    advice = nearest or "Write a type such as f32, bf16, s32, u8 or pred, or a name that `sizes` gives types to."
    return "unknown type `%s`. %s" % (text, advice)

def _modifiers_problem(outline):
    if outline.lstrip().startswith("["):
        return "a shape has one pair of brackets. Write `f32[rows, cols]`."
    tail = words(outline.partition("=")[0])
    for index, word in enumerate(tail):
        if word == "aliases" and index + 1 == len(tail):
            return "`aliases` names no buffer. Write `aliases x`, where x is an input."
        if word not in _MODIFIERS and (index == 0 or tail[index - 1] != "aliases"):
            return "unknown word `%s` after the shape. %s" % (word, suggest(word, _MODIFIERS))
    return None

def _buffer_problem(name, role, rest, names):
    outline = blanked(rest)
    if "[" not in outline:
        return 'a buffer needs a shape, and a scalar takes no role. Write "%s: %s f32[n]" or "%s: f32".' % (name, role, name)
    start, end = outline.index("["), outline.index("]")
    return _type_problem(rest[:start].strip(), names) or _modifiers_problem(outline[end + 1:])

def _leaf_problem(name, rest, names):
    if not is_name(name) or not rest:
        return "expected NAME: DECLARATION. " + _EXAMPLES
    if rest in ("null", "{}"):
        return None
    if _TENSOR_MAP in words(rest)[:2]:
        rest = rest.replace(_TENSOR_MAP, "", 1).strip()
        rest = rest if words(rest) and words(rest)[0] in _ROLES else "in " + rest
    outline = blanked(rest)
    if "," in outline:
        return "it holds several arguments. Give each a string of its own."
    head = words(outline.partition("=")[0].partition("[")[0])
    if head and head[0] in _ROLES and rest.startswith(head[0]):
        problem = _buffer_problem(name, head[0], rest[len(head[0]):], names)
    elif "[" in outline and len(head) == 2:
        problem = "unknown role `%s`. %s" % (head[0], suggest(head[0], _ROLES))
    elif "[" in outline or outline.endswith("*"):
        problem = 'a buffer needs a role and a shape. Write "%s: in f32[n]", or out, inout or scratch for in.' % name
    elif outline.endswith("="):
        problem = 'the value is missing. Write "%s: s32 = cols", or "%s: s32" for a free scalar.' % (name, name)
    else:
        problem = _type_problem(rest[:len(outline.partition("=")[0])].strip(), names)
    return problem or expression_problem(rest, None if names == None else names + _ROLES + _MODIFIERS)

def arguments_problem(args, names):
    """Checks the whole list.

    Args:
      args: list of strings.
      names: as for `expression_problem`.

    Returns:
      What is wrong, or None.
    """
    seen = {}
    for text in args:
        if blanked(text) == None:
            return "args %r: %s" % (text, _UNPAIRED)
        for name, rest in _leaves(text):
            problem = _leaf_problem(name, rest, names)
            if not problem and name in seen:
                problem = "two arguments are named `%s`. Rename one of them." % name
            if problem:
                return "args %r: %s" % (text, problem)
            seen[name] = True
    return None

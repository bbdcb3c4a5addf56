"""Writes a macro's attributes as fields of KernelSpec."""

load("//rules/private/checks:attributes.bzl", "as_list", "pick", "size_grids")

def _axis(name, choices):
    values = [str(int(value) if type(value) == "bool" else value) for value in as_list(choices)]
    return {"name": name, "range": values[0]} if ".." in values[0] else {"name": name, "values": values}

def _bindings(values):
    return [{"expression": str(value), "name": name} for name, value in values.items()]

def fraction(value):
    return float(value[:-1]) / 100 if str(value).endswith("%") else float(value)

def settled_fields(language, given):
    """The fields that name no file and take no select().

    Args:
      language: of the kernel.
      given: the macro's attributes, already checked.

    Returns:
      A dict.
    """
    fields = pick(given, ["entry", "arch", "bind", "known_findings", "allow_unknown", "skip"])
    fields |= {key: [str(item) for item in as_list(given.get(key, []))] for key in ("args", "grid", "block", "cluster", "assume", "grad")}
    fields |= {key: str(given.get(key, "")) for key in ("shared_bytes", "num_warps", "num_stages")}
    fields |= {
        "configs": [{"values": _bindings(config)} for config in as_list(given.get("configs", []))],
        "constants": _bindings(given.get("constants", {})),
        "has_args": "args" in given,
        "language": language,
        "let": _bindings(given.get("let", {})),
        "sizes": [{"axes": [_axis(name, choices) for name, choices in grid.items()]} for grid in size_grids(given)],
        "strict": bool(given.get("strict")),
    }
    if "min_gain" in given:
        fields["min_gain"] = fraction(given["min_gain"])
    return fields

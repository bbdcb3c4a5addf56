"""Finds a policy by its name or its file, and reads and writes files of parameters."""

import importlib
import json
from pathlib import Path

from kernvet.layout.graph import Graph, Order
from kernvet.layout.policies.policy import Parameter, Policy
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import check_version, parse_object
from kernvet.support.text import read_source, shown, suggest
from kernvet.support.user_code import load_function, user_error

# The first is the default for a whole program.
BUILT_IN = ("interprocedural", "ext_tsp", "cdsort", "hot_cold")
_VERSION = 1
_EXAMPLE = 'Write PARAMETERS = (Parameter("distance", 1024, 1, 65536, "what it means"),), or leave it out.'


def load_policy(name: str | Path = "") -> Policy:
    """One of BUILT_IN, or a Python file with `order(graph, **values)` and perhaps `PARAMETERS`."""
    name = str(name) or BUILT_IN[0]
    if name in BUILT_IN:
        module = importlib.import_module(f"{__package__}.{name}")
        return Policy(name, module.order, module.PARAMETERS)
    if not name.endswith(".py"):
        raise InputError(f"there is no policy `{name}`", "policy", suggest(name, BUILT_IN, "Or name a .py file."))
    path = Path(name)
    function = load_function(path, "order")
    parameters = getattr(function, "__globals__", {}).get("PARAMETERS", ())
    if not isinstance(parameters, tuple | list) or not all(isinstance(each, Parameter) for each in parameters):
        raise InputError("PARAMETERS is not a list of parameters", shown(path), _EXAMPLE)

    def order(graph: Graph, **values: int) -> Order:
        try:
            result: Order = function(graph, **values)
        except (Exception, SystemExit) as error:
            raise user_error(error, path, "the policy") from None
        return result

    policy = Policy(path.stem, order, tuple(parameters))
    return policy.using(**policy.values)


def with_parameters(policy: Policy, path: Path | str) -> Policy:
    """With no path, the policy as it is."""
    if not path:
        return policy
    remedy = f'It should read {{"version": {_VERSION}, "policy": "{policy.name}", "parameters": {{NAME: NUMBER}}}}.'
    stored = parse_object(read_source(path), "file of parameters", shown(path))
    check_version(stored.get("version"), _VERSION, shown(path))
    try:
        version, name, values = stored["version"], stored["policy"], {**stored["parameters"]}
    except (ValueError, KeyError, TypeError):
        raise InputError("this is not a file of parameters", shown(path), remedy) from None
    if (version, name) != (_VERSION, policy.name):
        raise InputError(f"this is version {version} of the file, for the policy `{name}`", shown(path), remedy)
    try:
        return policy.using(**values)
    except InputError as error:
        raise InputError(error.message, shown(path), error.remedy) from None


def save_parameters(policy: Policy, path: Path) -> None:
    stored = {"version": _VERSION, "policy": policy.name, "parameters": dict(policy.values)}
    write_atomically(path, json.dumps(stored, indent=2) + "\n")

"""Policies: functions from a profiled graph to an order, with declared parameters. None of them runs a tool."""

from kernvet.layout.policies import ext_tsp
from kernvet.layout.policies.loading import load_policy, save_parameters, with_parameters
from kernvet.layout.policies.policy import Parameter, Policy

EXT_TSP = Policy("ext_tsp", ext_tsp.order, ext_tsp.PARAMETERS)

__all__ = ["EXT_TSP", "Parameter", "Policy", "load_policy", "save_parameters", "with_parameters"]

"""A fault that XLA makes while StableHLO becomes HLO."""

from support import cases


def test_a_constant_unsigned_index_that_is_read_as_negative_is_found():
    cases.assert_holds(cases.load("builds/xla_unsigned_constant_index"), "wrong_value")

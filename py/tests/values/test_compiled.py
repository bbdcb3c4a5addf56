import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from llvmlite import ir

from kernvet.support import disk_cache
from kernvet.support.deadlines import Deadline, uncharged
from kernvet.values.compiled import assembled, compiled, helper, intrinsic, native
from kernvet.values.compiled.fingerprints import fingerprint

PAIR = np.dtype([("count", "i4"), ("weight", "f8")], align=True)


@compiled("Tuple((f8, b1))(const(PAIR[:]), UniTuple(i8, 2), i4[::1])", allocates=False)
def weigh(pairs, factors, counts):
    total = 0.0
    for at in range(len(pairs)):
        total += pairs[at].weight * factors[0] + factors[1]
        counts[at] = pairs[at].count
    return total, total > 0


@intrinsic("i8(i8)")
def load(builder, address):
    return builder.load(builder.inttoptr(address, ir.IntType(64).as_pointer()))


@helper
def nth(address, at):
    return load(address + 8 * at)


@native
def add_up(address, count):
    return nth(address, 0) + nth(address, count - 1)


def constant(value):
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(ir.IntType(64), []), "entry")
    ir.IRBuilder(entry.append_basic_block()).ret(ir.IntType(64)(value))
    return module


def test_a_loop_takes_records_strides_and_tuples():
    pairs, counts = np.array([(1, 0.5), (2, 9), (3, 2)], PAIR), np.zeros(2, np.int32)
    pairs.flags.writeable = False
    assert weigh(pairs[::2], (2, np.int32(-1)), counts) == (3.0, True)
    assert counts.tolist() == [1, 3]


@pytest.mark.parametrize(
    "counts",
    [
        *(np.zeros(2, dtype) for dtype in ("i8", "u4", "f4", ">i4")),
        np.zeros(4, "i4")[::2],
        np.zeros((2, 1), "i4"),
        np.frombuffer(bytes(8), "i4"),
        [0, 0],
    ],
)
def test_an_array_of_another_type_is_refused(counts):
    with pytest.raises(TypeError, match=r"weigh takes .* as argument 3"):
        weigh(np.zeros(2, PAIR), (1, 1), counts)


@pytest.mark.parametrize("rest", [(), ((1,), np.zeros(2, "i4")), ((1, 0.5), np.zeros(2, "i4"))])
def test_other_wrong_arguments_are_refused(rest):
    with pytest.raises(TypeError):
        weigh(np.zeros(2, PAIR), *rest)


def test_a_native_function_has_an_address_and_can_be_called():
    values = np.array([3, 4, 5])
    assert add_up.address
    assert add_up(values.ctypes.data, 3) == 8


def test_assembled_code_is_kept_for_each_argument():
    assert assembled(constant, 1).address == assembled(constant, 1).address != assembled(constant, 2).address


def test_stored_code_needs_no_numba_and_follows_a_constant_of_a_helpers_file(tmp_path):
    def run(step):
        (tmp_path / "steps.py").write_text(
            f"from kernvet.values.compiled import helper\nSTEP = {step}\n@helper\ndef after(x): return x + STEP"
        )
        script = (
            "import sys, steps; from kernvet.values.compiled import native\n"
            "print(native(lambda x: steps.after(x))(1), 'numba' in sys.modules)"
        )
        environment = os.environ | {"KERNVET_NUMBA_CACHE": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, env=environment, text=True)

    assert [run(1), run(1), run(2)] == ["2 True\n", "2 False\n", "3 True\n"]
    for stored in disk_cache.entries(tmp_path):
        stored.write_bytes(stored.read_bytes()[:-9])
    assert run(1) == "2 True\n"


def test_compiling_stops_every_deadline():
    deadline = Deadline.after(100)
    with uncharged():
        left = deadline.seconds_left
        time.sleep(0.01)
        assert deadline.seconds_left == left
    assert pickle.loads(pickle.dumps(deadline)).moment == pytest.approx(deadline.moment, abs=1e-6)


def test_modules_that_name_each_other_have_a_fingerprint():
    assert fingerprint(lambda: os.path.sep) != fingerprint(lambda: os.path.curdir)

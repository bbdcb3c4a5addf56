"""Loading modules and JAX functions, and running them on XLA:CPU."""

import numpy as np
import pytest

import kernvet
from kernvet import executors, frontends
from kernvet.executors import xla
from kernvet.frontends import artifacts
from kernvet.frontends.jax import worker as jax_worker
from kernvet.spec.declare import hlo_module, jax_kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.exact import EXACT
from support.hlo_tools import TESTDATA, interpret, load, recorded, small_inputs

ARGS = ["x: in f32[3]", "y: out f32[3]"]
X = np.array([1, 2, 4], np.float32)
DOUBLE = "HloModule double\nENTRY main {\n  x = f32[3] parameter(0)\n  ROOT y = f32[3] add(x, x)\n}\n"
STABLEHLO = """// A comment.
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = stablehlo.add %x, %x : tensor<3xf32>
  return %y : tensor<3xf32>
}
"""


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="modèle one.py"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_file


def run(program, inputs, variant=""):
    return executors.execute(program, inputs, Deadline(), variant=variant).outputs


def encoded(form):
    from jaxlib import _hlo, _jax

    proto = _hlo.hlo_module_from_text(DOUBLE).as_serialized_hlo_module_proto()
    return {
        "crlf": b"\xef\xbb\xbf// \xff\r\n" + DOUBLE.replace("\n", "\r\n").encode(),
        "proto": proto,
        "wrapped proto": bytes([0x0A, len(proto) & 0x7F | 0x80, len(proto) >> 7]) + proto,
        "stablehlo": STABLEHLO,
        "bytecode": _jax.mlir.hlo_to_stablehlo(proto),
        "portable": _jax.mlir.serialize_portable_artifact(STABLEHLO, "1.0.0"),
    }[form]


@pytest.mark.parametrize("form", ["crlf", "proto", "wrapped proto", "stablehlo", "bytecode", "portable"])
def test_a_module_loads_from_any_format(write, form):
    program = load(write(encoded(form), "module"))
    assert interpret(program, {"in0": X})["out0"].tolist() == run(program, {"in0": X})["out0"].tolist() == [2, 4, 8]


def test_bad_stablehlo_names_its_line(write):
    with pytest.raises(InputError, match=r"bad.mlir:3: not a StableHLO module"):
        load(write(STABLEHLO.replace("%x, %x", "%x, %z"), "bad.mlir"))


def test_pytrees_scalars_sizes_and_named_results(write):
    source = write(
        "import jax.numpy as jnp\n"
        "def step(params, rate, n, cols):\n"
        "    total = sum(params['w'][i] for i in range(n)) + jnp.zeros(cols)\n"
        "    return {'total': total, 'new': {'w': params['w'] * rate}}\n"
    )
    args = ["params.w: in f32[cols]", "rate: f32", "n: s32 = 2", "new.w: out f32[cols]", "total: out f32[cols]"]
    program = load(jax_kernel(source, "step", args, sizes={"cols": [3]}))
    outcome = program.interpret(EXACT, {"params.w": X, "rate": np.array(2, np.float32)}, Deadline())
    assert {name: value.tolist() for name, value in outcome.outputs.items()} == {"new.w": [2, 4, 8], "total": [3] * 3}
    assert [(site.file, site.line) for site in (outcome.writer("total", 0),)] == [(str(source), 3)]
    assert "f64" not in program.text and str(source.parent) not in program.text


def test_fields_may_be_attributes_and_parameters_positional():
    program = load(
        jax_kernel(lambda p: p.a - p.b[1], args=["q.a: in f32[3]", "q.b.0: in f32[]", "q.b.1: in f32[]", ARGS[1]])
    )
    assert run(program, {"q.a": X, "q.b.0": X[2], "q.b.1": X[0]})["y"].tolist() == [0, 1, 3]


def test_64_bit_indices_leave_f32_code_in_f32(write):
    source = write("import jax.numpy as jnp\ndef f(x, i):\n    return jnp.zeros(3) + x[i], i << 40\n")
    program = load(jax_kernel(source, "f", [*ARGS, "i: in s64[3]", "j: out s64[3]"]))
    outputs = run(program, {"x": X, "i": np.array([2, 0, 1])})
    assert (outputs["y"].tolist(), outputs["j"].tolist()) == ([4, 1, 2], [2 << 40, 0, 1 << 40])
    assert "f64" not in program.text


def test_a_reference_takes_what_it_names_and_keeps_its_type(write):
    source = write("import jax.numpy as jnp\ndef f(v):\n    return (v.astype(jnp.float64) * 3).reshape(3, 1)\n")
    kernel = jax_kernel(
        lambda x, z: x, args=[*ARGS, "z: in f32[1]"], reference=jax_kernel(source, "f"), bind={"v": "x"}
    )
    result = interpret(frontends.load_reference(load(kernel)), {"x": X, "z": X[:1]})["y"]
    assert (result.dtype, result.tolist()) == (np.float64, [3, 6, 12])


def test_a_module_and_a_function_pair_up_in_order(write):
    module = write(DOUBLE, "double.hlo")
    as_reference = frontends.load_reference(load(jax_kernel(lambda x: x, args=ARGS, reference=hlo_module(module))))
    assert interpret(as_reference, {"x": X})["y"].tolist() == [2, 4, 8]
    as_kernel = frontends.load_reference(load(hlo_module(module, reference=lambda a: -a)))
    assert interpret(as_kernel, {"in0": X})["out0"].tolist() == [-1, -2, -4]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(x):\n    return x @ x.reshape(1, 3)\n", r"\.py:2: tracing the function raised TypeError"),
        ("def f(x):\n    if x[0] > 0:\n        return x\n", r"\.py:2: .*TracerBoolConversionError"),
        ("def f(x, w):\n    return x\n", r"\.py:1: the function's parameter `w`"),
        ("def f(x, y):\n    return x\n", "takes `y`, which starts uninitialised"),
        ("def f(x):\n    return x, x\n", "returns 2 values"),
        ("def f(x):\n    pass\n", "returns 0 values"),
        ("def f(x):\n    return {'z': x}\n", "a dict of z"),
        ("def f(x):\n    return x[:2]\n", r"declared \[3\], but the function returns \[2\]"),
        ("def f(x):\n    return x > 0\n", r"declared f32, but the function returns pred\[3\]"),
        ("import os\ndef f(x):\n    os._exit(3)\n", "ended the process"),
    ],
)
def test_mistakes_in_a_function_are_bad_input(write, code, message):
    with pytest.raises(InputError, match=message):
        load(jax_kernel(write(code), "f", ARGS))


def test_one_files_settings_and_helpers_do_not_reach_the_next(write):
    code = "import jax, helper\njax.config.update('jax_enable_x64', True)\ndef f(x):\n    return x * helper.FACTOR\n"
    for factor in (2, 30):
        kernel = jax_kernel(write(code), "f", ARGS, deps=[write(f"FACTOR = {factor}\n", "helper.py")])
        assert interpret(load(kernel), {"x": X})["y"][0] == factor
    plain = write("import jax.numpy as jnp\ndef f(x):\n    return x + jnp.ones(3)\n", "plain.py")
    assert "f64" not in load(jax_kernel(plain, "f", ARGS)).text


def test_cached_text_needs_no_worker(write, tmp_path, monkeypatch):
    kernel = jax_kernel(write("def f(x):\n    return x * x + 1\n"), "f", ARGS)
    try:
        artifacts.use(tmp_path / "cache", writable=True)
        text = xla.optimized(load(kernel), Deadline()).text
        artifacts.use(tmp_path / "cache")
        monkeypatch.setattr(jax_worker, "worker", None)
        assert xla.optimized(load(kernel), Deadline()).text == text
    finally:
        artifacts.use(None)


def test_a_live_miscompile_shows_and_survives_in_the_optimised_module():
    path = TESTDATA / "hlo_bugs/inplace_shifted_dus.hlo"
    program = load(path)
    inputs = {"in0": recorded(np.load(path.with_suffix(".npz")), program.case.inputs[0])}
    right = interpret(program, inputs)["out0"]
    assert not np.array_equal(run(program, inputs)["out0"], right)
    assert not np.array_equal(run(xla.optimized(program, Deadline()), inputs)["out0"], right)
    assert np.array_equal(run(program, inputs, "no_fusion")["out0"], right)
    assert kernvet.fuzz(hlo_module(path)).findings[0].kind == "wrong_value"


def test_a_module_optimised_for_a_gpu_runs_in_portable_form():
    program = load(TESTDATA / "h200/xla/transpose_add/optimized.hlo")
    inputs = small_inputs(program, 0)
    np.testing.assert_array_equal(run(program, inputs)["out0"], interpret(program, inputs)["out0"])


def test_run_takes_and_gives_complex_arrays():
    z = np.array([1 + 2j, 3j, -1], np.complex64)
    outputs = kernvet.run(hlo_module(TESTDATA / "hlo_bugs/complex_conj_dot.hlo"), {"in0": z, "in1": np.diag(z)})
    assert outputs["out0"].tolist() == [5, 9, 1]


def test_a_foreign_custom_call_is_never_run(write):
    program = load(write(DOUBLE.replace("add(x, x)", 'custom-call(x), custom_call_target="callback"'), "m.hlo"))
    with pytest.raises(Unsupported, match="m.hlo:4: the custom call `callback`"):
        run(program, {"in0": X})


def test_an_endless_loop_is_a_timeout_in_xla_and_in_the_interpreter(write, monkeypatch):
    text = """
        positive { i = f32[] parameter(0)  c = pred[] compare(i, f32[] constant(0)), direction=GT }
        root { i = f32[] parameter(0)  j = f32[] sqrt(i) }
        ENTRY main { x = f32[] parameter(0)  w = f32[] while(x), condition=positive, body=root }
    """
    program, inputs = load(write(text, "loop.hlo")), {"in0": np.array(2, np.float32)}
    monkeypatch.setattr(xla, "_LONG_FOR_A_LOOP", 0.1)
    monkeypatch.setattr(xla, "_RUN_WITH_NO_DEADLINE", 0.5)
    for outcome in (program.interpret(EXACT, inputs, Deadline()), xla.execute(program, inputs, Deadline())):
        assert [(fault.kind, fault.sites[0].instruction) for fault in outcome.faults] == [("timeout", "w")]


def test_the_module_after_each_pass_can_be_interpreted():
    program = load(TESTDATA / "hlo_bugs/mask_times_nan.hlo")
    inputs = {"in0": np.array([False, True]), "in1": np.array([np.nan, 1], np.float32)}
    stages = xla.after_each_pass(program, Deadline())
    assert (stages[0].name, stages[-1].name) == ("import", "scheduling")
    assert next(stage.name for stage in stages if interpret(stage.program, inputs)["out0"][0] == 0) == "algsimp"


def test_a_missing_release_says_what_to_install(monkeypatch):
    monkeypatch.delenv("KERNVET_JAXLIBS", raising=False)
    with pytest.raises(InputError, match="pip install .* jaxlib==0.0.1"), jax_worker.release("0.0.1"):
        pass


def test_erfc_has_an_ideal_form_for_proofs(write):
    program = load(jax_kernel(write("import jax\ndef f(x):\n    return jax.lax.erfc(x)\n"), "f", ARGS))
    assert [each.opcode for each in program.idealised.module.instructions].count("erf") == 1
    assert program.idealised.idealised.text == program.idealised.text != program.text
    np.testing.assert_allclose(*(interpret(each, {"x": X})["y"] for each in (program, program.idealised)), atol=1e-6)

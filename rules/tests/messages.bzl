"""What the macros accept, and what they say of each mistake."""

load("//rules/private/checks:declaration.bzl", "declaration_problem")
load(":argument_examples.bzl", "BAD", "GOOD")
load(":check_test.bzl", "check_test", "differs")

_CC = {"args": ["y: out f32[n]"], "entry": "k", "sizes": {"T": ["f32"], "c": [2], "n": [1]}, "src": "k.c"}
_VALID = {
    "cc_kernel": _CC,
    "cuda_kernel": _CC | {"block": [32], "grid": ["cdiv(n, 32)"]},
    "hlo_module": {"src": "m.hlo"},
    "jax_kernel": {"entry": "f", "src": "f.py"},
    "kernel_sequence": {"args": ["y: out f32[4]"], "steps": [":a", ":b"]},
    "layout_binary": {"srcs": ["main.c"], "workloads": [""]},
    "layout_test": {"binary": ":program", "held_out": ""},
    "triton_kernel": _CC | {"grid": ["cdiv(n, FROM_THE_AUTOTUNER)"]},
    "xla_fuzz_test": {},
}

# A macro, a change to a valid call (None removes an attribute), and part of the message, or None for no message.
_CALLS = [
    ("cuda_kernel", {"gird": [1]}, "there is no attribute `gird`. Did you mean `grid`?"),
    ("cuda_kernel", {"num_warps": 4}, "It belongs to triton_kernel."),
    ("cuda_kernel", {"grid": None}, '`grid` is missing. Add grid = ["cdiv(n, 128)"].'),
    ("cuda_kernel", {"entry": ""}, "`entry` is missing"),
    ("cuda_kernel", {"src": ["k.cu"]}, '`src` must be a label, not ["k.cu"]'),
    ("cuda_kernel", {"block": [1, 2, 3, 4]}, "`block` must be one to three numbers or expressions"),
    ("cuda_kernel", {"block": []}, "`block` must be one to three"),
    ("cuda_kernel", {"block": (16, 16), "grid": 1}, None),
    ("cuda_kernel", {"grid": ["cdiv(m, 32)"]}, 'grid "cdiv(m, 32)": unknown name `m`'),
    ("cuda_kernel", {"grid": ["cdvi(n, 32)"]}, "Did you mean `cdiv`?"),
    ("cuda_kernel", {"grid": ["cdiv(n, 32"]}, "brackets do not pair up"),
    ("cuda_kernel", {"block": ["B"], "let": {"B": "next_pow2(n)"}, "shared_bytes": "sizeof(T) * B"}, None),
    ("cuda_kernel", {"args": ["k: s32 = 64"], "grid": ["k // 32"]}, None),
    ("cuda_kernel", {"args": ["y: out T[m]"], "sizes": None}, None),
    ("cuda_kernel", {"args": ["y: out f33[4]"], "sizes": None}, "unknown type `f33`"),
    ("cuda_kernel", {"args": {"y": "out f32[n]"}}, "`args` must be a list of strings"),
    ("cuda_kernel", {"sizes": {"n": []}}, 'sizes "n": there are no values'),
    ("cuda_kernel", {"sizes": []}, "`sizes` is an empty list"),
    ("cuda_kernel", {"sizes": [1, 2]}, "`sizes` must be a dict or a list of dicts"),
    ("cuda_kernel", {"sizes": {"n": [(1, 2)]}}, "(1, 2) is not a number or a type"),
    ("cuda_kernel", {"sizes": {"n": "64..1"}}, "the range is empty"),
    ("cuda_kernel", {"sizes": {"n": [1, "2..8"]}}, "a range cannot be an item of a list"),
    ("cuda_kernel", {"sizes": [{"n": "4..4096 step 4"}, {"n": 7}, {"n": range(1, 4)}]}, None),
    ("cuda_kernel", {"let": {"n": "2"}}, "`n` is in both `sizes` and `let`"),
    ("cuda_kernel", {"assume": ["0 <= label < c or label == -100"]}, None),
    ("cuda_kernel", {"defines": select({"//conditions:default": []}), "hdrs": select({"//conditions:default": []})}, None),
    ("cuda_kernel", {"known_findings": {"fuzz_x86: race at dir/k.cu:20 if jaxlib<0.12 flaky": "why"}}, None),
    ("cuda_kernel", {"known_findings": {"fuzz_x86: races": "why"}}, "unknown kind of finding `races`. Did you mean `race`?"),
    ("cuda_kernel", {"known_findings": {"fuz_x86: race": "why"}}, "unknown test `fuz_x86`. Did you mean `fuzz_x86`?"),
    ("cuda_kernel", {"known_findings": {"race at k.cu:20": "why"}}, 'Write "TEST: KIND"'),
    ("cuda_kernel", {"known_findings": {"equiv: race in k.cu": "why"}}, "unknown word `in`"),
    ("cuda_kernel", {"known_findings": {"equiv: race at": "why"}}, "nothing follows `at`"),
    ("cuda_kernel", {"known_findings": {"equiv: race if cuda<13": "why"}}, "unknown condition"),
    ("cuda_kernel", {"known_findings": ["equiv: race"]}, "`known_findings` must be a dict of strings"),
    ("cuda_kernel", {"allow_unknown": True}, 'Write allow_unknown = {"equiv": "the reason"}.'),
    ("cuda_kernel", {"allow_unknown": {"equiv": " "}}, "the reason is empty"),
    ("cuda_kernel", {"skip": {"proof": "why"}}, "unknown test `proof`. Choose from fuzz, "),
    ("cuda_kernel", {"skip": {"layout": "why"}, "strict": True}, None),
    ("cuda_kernel", {"strict": "yes"}, "`strict` must be True or False"),
    ("cuda_kernel", {"executors": ["x86", "tpu"]}, "cannot run on the executor `tpu`"),
    ("cuda_kernel", {"executors": []}, "`executors` is empty"),
    ("cuda_kernel", {"bind": {"a": "y"}}, "there is none. Add reference"),
    ("cc_kernel", {"inputs": "csr.py"}, 'Write inputs = "file.py:function".'),
    ("cc_kernel", {"inputs": "//other:csr.py"}, "names no function"),
    ("cc_kernel", {"inputs": "//other:csr.py:make"}, None),
    ("cc_kernel", {"min_gain": 5}, "`min_gain` must be a fraction"),
    ("cc_kernel", {"min_gain": "2%", "shard_count": 2, "tags": ["slow"], "timeout": "long"}, None),
    ("jax_kernel", {}, None),
    ("jax_kernel", {"reference": ":other"}, "without `args` it gets no tests"),
    ("hlo_module", {"srcs": ["n.hlo"]}, "both `src` and `srcs`"),
    ("hlo_module", {"src": None, "srcs": []}, "`src` is missing"),
    ("hlo_module", {"src": None, "srcs": ["m.hlo", "n.hlo"]}, None),
    ("hlo_module", {"jaxlib": "0.10.2", "validate": ["gpu", "tpu"]}, None),
    ("hlo_module", {"jaxlib": ["0.9"]}, 'jaxlib "0.9" is not pinned. Choose from 0.10.2, '),
    ("hlo_module", {"jaxlib": []}, "`jaxlib` is an empty list"),
    ("hlo_module", {"jaxlib": ["0.10.2", "0.10.2"]}, "listed twice"),
    ("hlo_module", {"jaxlib": ["0.11.0"], "validate": ["tpu"]}, "no pinned tpu plugin"),
    ("hlo_module", {"validate": ["x86"]}, "there is no compiler for `x86`"),
    ("jax_kernel", {"jaxlib": ["0.10.2"]}, "without `args` it gets no tests"),
    ("triton_kernel", {"configs": [{"B": 1}], "constants": {"A": "gelu", "B": None, "C": True}, "num_warps": "B"}, None),
    ("triton_kernel", {"block": [128]}, "It belongs to cuda_kernel, ptx_kernel."),
    ("triton_kernel", {"configs": [64, 128]}, "`configs` must be a list of dicts"),
    ("triton_kernel", {"constants": {"B": [1, 2]}}, "`constants` must be a dict of numbers"),
    ("kernel_sequence", {"steps": [":a", {"bind": {"n": 4}, "kernel": ":a"}, (":b", {"x": "t"})]}, None),
    ("kernel_sequence", {"steps": []}, "`steps` is missing"),
    ("kernel_sequence", {"steps": [{"bind": {"x": "t"}}]}, "`steps` must be a list of kernels"),
    ("kernel_sequence", {"steps": [{"binds": {"x": "t"}, "kernel": ":a"}]}, "`steps` must be a list of kernels"),
    ("layout_binary", {"pgo": True, "policy": "mine.py"}, None),
    ("layout_binary", {"workloads": None}, "`workloads` is missing"),
    ("layout_binary", {"timeout": "long"}, "there is no attribute `timeout`"),
    ("layout_test", {"data": ["input"], "min_gain": "1%"}, None),
    ("layout_test", {"held_out": None}, "`held_out` is missing"),
    ("layout_test", {"binary": None}, "`srcs` is missing"),
    ("layout_test", {"copts": ["-O3"]}, "Move it to the layout_binary"),
    ("xla_fuzz_test", {"jaxlib": ["0.10.2"], "programs": 10, "seed": 0}, None),
    ("xla_fuzz_test", {"programs": 0}, "`programs` must be a positive whole number"),
    ("xla_fuzz_test", {"programs": 10, "seconds": 10}, "both `programs` and `seconds`"),
]

def _failure(macro, change, expected):
    problem = declaration_problem(macro, {key: value for key, value in (_VALID[macro] | change).items() if value != None})
    return "" if problem and expected and expected in problem else differs(problem, expected)

def messages_test(name):
    arguments = {text: None for text in GOOD} | BAD
    calls = _CALLS + [("cc_kernel", {"args": ["source: in f32[n]", text]}, part) for text, part in arguments.items()]
    check_test(name = name, size = "small", failures = {"%s %r" % call[:2]: _failure(*call) for call in calls})

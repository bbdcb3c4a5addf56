"""Runs `kernvet hunt` and `kernvet evolve` to the end against a real small model, served on loopback by llama.cpp.

Its Bazel target brings the server, and the model is downloaded from Hugging Face. It shows that the loops get along
with a real server and with real, mostly useless, replies. The model is too small to show more.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = Path(__file__).parents[2] / "testdata"
RUNS = {
    # It drops the last of an odd number of columns, and no declared size is odd: only the model can find that.
    "hunt over a kernel": [
        *("hunt", DATA / "hunt/mean.cu", "--entry=mean", "--reference-entry=reference", "--grid=1", "--block=2"),
        *("--arg=y: out f32[2]", "--arg=x: in f32[2, cols]", "--arg=cols: s32 = cols", "--size=cols=2,4"),
    ],
    "hunt over XLA": ["hunt", DATA / "api/negate.hlo", "--focus", "dynamic-slice"],
    "evolve": [
        *("evolve", DATA / "hunt/collatz.c", "--workload", "300", "--held-out", "400"),
        *("--policy", DATA / "hunt/backwards.py", "--tune", "2"),
    ],
}


def tensors_in(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, about in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = about["data_offsets"]
            dtype = {"BF16": ml_dtypes.bfloat16, "F16": np.float16, "F32": np.float32}[about["dtype"]]
            yield name, np.frombuffer(data[start + begin : start + end], dtype).reshape(about["shape"])


def convert(folder: Path, target: Path) -> None:
    """From a Llama checkpoint with a byte-level tokenizer to llama.cpp's format."""
    import gguf

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, special = tokenizer["model"]["vocab"], {each["content"] for each in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, array in tensors_in(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and the checkpoint halves.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        array, kind = array.astype(np.float32), gguf.GGMLQuantizationType.Q8_0 if array.ndim == 2 else None
        stored = gguf.quantize(array, kind) if kind else array
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def served(server: str, model: Path, threads: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, direct = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [server, "--model", model, "--host", "127.0.0.1", "--port", port, "--offline", "--parallel", 1]
    command += ["--ctx-size", 8192, "--threads", threads, "--poll", 0, "--seed", 0]
    log = model.with_name("server.log")
    with log.open("w") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process:
        try:
            while True:
                with contextlib.suppress(OSError), direct.open(f"{address}/health", timeout=10):
                    break
                if process.poll() is not None:
                    sys.exit(f"the server did not start: see {log}")
                time.sleep(0.5)
            yield f"{address}/v1"
        finally:
            process.kill()


def describe(name: str, report: dict, folder: Path) -> bool:
    """Whether the loop ran to its end, and had a whole reply."""
    replies = [json.loads(file.read_text()) for file in sorted((folder / "replies").glob("*.json"))]
    cut_off = sum("cut off" in reply["fault"] for reply in replies)
    print(f"{name}: {report['verdict']}, {len(replies)} replies, {cut_off} cut off, {report['tokens']:,} tokens")
    outcomes = [f"proposal: {each['reason']}" for each in report.get("dismissed", ()) if each["source"] == "model"]
    for lead in report["findings"]:
        outcomes.append(f"finding: {lead['kind']}, from {lead.get('source')} tests")
        outcomes += [f"patch: {each['rejection']}" for each in lead.get("rejected", ()) if each["author"] == "model"]
        outcomes += [f"patch: accepted, by a {lead['patch']['author']} fixer"] if "patch" in lead else []
    for each in report.get("candidates", ())[1:]:
        outcomes.append(f"policy: {each['rejection'] or format(each['reward'], '+.3%')}")
    print("".join(f"  {line}\n" for line in (*outcomes, *report["notes"])), end="")
    stopped = any("stopped" in note for note in report["notes"])
    return any(not reply["fault"] for reply in replies) and report["verdict"] != "unknown" and not stopped


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default=os.environ.get("LLAMA_SERVER", "llama-server"), help="llama.cpp's program")
    parser.add_argument("--folder", type=Path, help="keeps the converted model and the runs")
    parser.add_argument("--tries", type=int, default=2, help="requests for each role")
    parser.add_argument("--reply-tokens", type=int, default=300)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if not shutil.which(options.server):
        sys.exit(f"{options.server} is not on PATH. Run `tools/bazel run //tools/benchmarks:small_model`.")
    folder = options.folder or Path(tempfile.mkdtemp(prefix="kernvet-small-model-"))
    folder.mkdir(parents=True, exist_ok=True)
    if not (model := folder / "model.gguf").exists():
        from huggingface_hub import hf_hub_download

        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        convert([Path(hf_hub_download(MODEL, name)) for name in names][0].parent, folder / "draft.gguf")
        (folder / "draft.gguf").rename(model)
    ended = []
    with served(options.server, model, options.threads) as url:
        for name, words in RUNS.items():
            out, tries = folder / name.replace(" ", "_"), "--iterations" if name == "evolve" else "--tries"
            words = [*words, "--endpoint", url, "--model", MODEL, "--reply-tokens", options.reply_tokens]
            words += [tries, options.tries, "--seconds", 1800, "--out", out, "--json"]
            done = subprocess.run([sys.executable, "-m", "kernvet", *map(str, words)], stdout=subprocess.PIPE)
            ended.append(done.returncode in (0, 1) and describe(name, json.loads(done.stdout), out))
    print(f"{sum(ended)} of {len(ended)} runs came to their end; they are in {folder}")
    return 0 if all(ended) else 1


if __name__ == "__main__":
    sys.exit(main())

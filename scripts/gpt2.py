"""GPT-2 (124M) in plain float32 NumPy, with only the decorator added.

    pip install ".[gpt2]"
    python scripts/gpt2.py "Alan Turing theorized that computers would one day become"
    python scripts/gpt2.py --time

The weights come from `openai-community/gpt2` on Hugging Face, or from a folder that has the same files.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import polyjit

MODEL = "openai-community/gpt2"
TIMED_PROMPT, TIMED_TOKENS, TIMED_REPEATS = 512, 16, 7


def layer_norm(x, weight, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias


def linear(x, weight, bias):
    return x @ weight + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(x, keys, values, start, c_attn, c_proj):
    """`keys` and `values` are (heads, context, width). The new tokens' go in at `start`."""
    count, (heads, _, width) = len(x), keys.shape
    end = start + count
    q, k, v = (part.reshape(count, heads, width).transpose(1, 0, 2) for part in np.split(linear(x, **c_attn), 3, -1))
    keys[:, start:end], values[:, start:end] = k, v
    scores = q @ keys[:, :end].transpose(0, 2, 1) / width**0.5
    visible = np.arange(end) <= np.arange(start, end)[:, None]
    mixed = softmax(np.where(visible, scores, -np.inf)) @ values[:, :end]
    return linear(mixed.transpose(1, 0, 2).reshape(count, heads * width), **c_proj)


def feed_forward(x, c_fc, c_proj):
    return linear(gelu(linear(x, **c_fc)), **c_proj)


@polyjit.jit(strict=True)
def forward(weights, cache, tokens, start):
    """The logits of the token after `tokens`, which follow the `start` tokens that the cache holds."""
    x = weights["wte"][tokens] + weights["wpe"][start : start + len(tokens)]
    for block, (keys, values) in zip(weights["blocks"], cache, strict=True):
        x = x + attention(layer_norm(x, **block["ln_1"]), keys, values, start, **block["attn"])
        x = x + feed_forward(layer_norm(x, **block["ln_2"]), **block["mlp"])
    return weights["wte"] @ layer_norm(x[-1], **weights["ln_f"])


def empty_cache(weights, heads, context):
    shape = (heads, context, weights["wte"].shape[1] // heads)
    return [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in weights["blocks"]]


def generate(step, weights, cache, prompt, count):
    """Greedy tokens. `step` is `forward`, or the plain function."""
    tokens, start = list(prompt), 0
    for _ in range(count):
        logits = step(weights, cache, np.array(tokens[start:]), start)
        start = len(tokens)
        tokens.append(int(logits.argmax()))
        yield tokens[-1]


def model_file(model, name):
    if Path(model).is_dir():
        return str(Path(model) / name)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def load(model):
    """The weights as nested dicts, and the number of heads."""
    from safetensors.numpy import load_file

    config = json.loads(Path(model_file(model, "config.json")).read_text())
    tensors = load_file(model_file(model, "model.safetensors"))

    def layer(name):
        return {part: tensors[f"{name}.{part}"] for part in ("weight", "bias")}

    def block(name):
        return {
            "ln_1": layer(f"{name}.ln_1"),
            "attn": {part: layer(f"{name}.attn.{part}") for part in ("c_attn", "c_proj")},
            "ln_2": layer(f"{name}.ln_2"),
            "mlp": {part: layer(f"{name}.mlp.{part}") for part in ("c_fc", "c_proj")},
        }

    blocks = [block(f"h.{k}") for k in range(config["n_layer"])]
    weights = {"wte": tensors["wte.weight"], "wpe": tensors["wpe.weight"], "blocks": blocks, "ln_f": layer("ln_f")}
    return weights, config["n_head"]


def jax_forward(weights):
    """The same model for `jax.jit`, whose shapes are fixed: a later token attends over the whole cache, masked."""
    import jax
    import jax.numpy as jnp

    def norm(x, weight, bias):
        return jax.nn.standardize(x, epsilon=1e-5) * weight + bias

    def run(weights, cache, tokens, start):
        count, updated = len(tokens), []
        x = weights["wte"][tokens] + jax.lax.dynamic_slice_in_dim(weights["wpe"], start, count)
        for block, (keys, values) in zip(weights["blocks"], cache, strict=True):
            heads, context, width = keys.shape
            qkv = linear(norm(x, **block["ln_1"]), **block["attn"]["c_attn"])
            q, k, v = (part.reshape(count, heads, width).transpose(1, 0, 2) for part in jnp.split(qkv, 3, -1))
            keys, values = (jax.lax.dynamic_update_slice_in_dim(*pair, start, 1) for pair in ((keys, k), (values, v)))
            updated.append((keys, values))
            if count > 1:  # the prompt, with nothing before it
                keys, values, context = k, v, count
            visible = jnp.arange(context) <= start + jnp.arange(count)[:, None]
            mixed = jax.nn.softmax(jnp.where(visible, q @ keys.mT / width**0.5, -jnp.inf)) @ values
            x = x + linear(mixed.transpose(1, 0, 2).reshape(count, -1), **block["attn"]["c_proj"])
            hidden = jax.nn.gelu(linear(norm(x, **block["ln_2"]), **block["mlp"]["c_fc"]))
            x = x + linear(hidden, **block["mlp"]["c_proj"])
        return weights["wte"] @ norm(x[-1], **weights["ln_f"]), updated

    compiled, on_device = jax.jit(run, donate_argnums=1), jax.device_put(weights)

    def step(_, cache, tokens, start):
        logits, cache[:] = compiled(on_device, cache, tokens, start)
        return np.asarray(logits)

    return step


@functools.cache
def prepare(engine, model):
    weights, heads = load(model)
    step = jax_forward(weights) if engine == "jax.jit" else forward if engine == "polyjit" else forward.__wrapped__
    return step, weights, empty_cache(weights, heads, TIMED_PROMPT + TIMED_TOKENS)


def take_turn(engine, model):
    """The seconds for the prompt and for the median further token, and the tokens."""
    step, weights, cache = prepare(engine, model)
    prompt = np.random.default_rng(0).integers(len(weights["wte"]), size=TIMED_PROMPT)
    tokens, times = [], [time.perf_counter()]
    for token in generate(step, weights, cache, prompt, TIMED_TOKENS):
        tokens.append(token)
        times.append(time.perf_counter())
    time.sleep(0.2)  # until its threads have stopped spinning
    first, *later = np.diff(times)
    return first, statistics.median(later), tokens


def compare_speed(model):
    """Each engine has a process of its own. They take turns, so that a drift in the machine's speed meets them all."""
    engines = ["NumPy", "polyjit", *(["jax.jit"] if importlib.util.find_spec("jax") else [])]
    turns = {engine: [] for engine in engines}
    with tempfile.TemporaryDirectory() as empty, contextlib.ExitStack() as stack:
        os.environ["POLYJIT_CACHE_DIR"] = empty
        pools = [stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in engines]
        for _ in range(1 + TIMED_REPEATS):
            for engine, pool in zip(engines, pools, strict=True):
                turns[engine].append(pool.submit(take_turn, engine, model).result())
    print(f"| Engine | First call, s | {TIMED_PROMPT}-token prompt, ms | Each further token, ms | NumPy's tokens |")
    print("| --- | ---: | ---: | ---: | --- |")
    for engine in engines:
        (first, *prompts), (_, *steps), (tokens, *_) = zip(*turns[engine], strict=True)
        prompt, step = (1e3 * statistics.median(seconds) for seconds in (prompts, steps))
        same = "yes" if tokens == turns["NumPy"][0][2] else "no"
        print(f"| {engine} | {first:.1f} | {prompt:.0f} | {step:.1f} | {same} |")


def continue_text(model, text, count, plain):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model_file(model, "tokenizer.json")).compile()
    weights, heads = load(model)
    prompt, context = tokenizer.encode(text).ids, len(weights["wpe"])
    if not prompt or len(prompt) + count > context:
        sys.exit(f"the prompt needs at least one token, and at most {context} together with the new ones")
    cache = empty_cache(weights, heads, context)
    tokens = generate(forward.__wrapped__ if plain else forward, weights, cache, prompt, count)
    print(tokenizer.decode([*prompt, *tokens]))
    if not plain:
        print(forward.cache_info(), file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="Alan Turing theorized that computers would one day become")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--plain", action="store_true", help="run without the decorator")
    parser.add_argument("--time", action="store_true", help="time a long prompt and each further token")
    options = parser.parse_args()
    if missing := [
        name for name in ("huggingface_hub", "safetensors", "tokenizers") if not importlib.util.find_spec(name)
    ]:
        sys.exit(f'{", ".join(missing)} not found: run `pip install ".[gpt2]"` in the project\'s folder')
    if options.time:
        compare_speed(options.model)
    else:
        continue_text(options.model, options.prompt, options.tokens, options.plain)


if __name__ == "__main__":
    main()

"""The GPT-2 script on a tiny random model."""

import gpt2
import numpy as np

import polyjit

WIDTH, HEADS, CONTEXT, VOCABULARY = 24, 3, 40, 97


def random_model(layers):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    def norm():
        return {"weight": 1 + normal(WIDTH) / 10, "bias": normal(WIDTH) / 10}

    def linear(rows, columns):
        return {"weight": normal(rows, columns) / 2, "bias": normal(columns) / 10}

    def block():
        attention = {"c_attn": linear(WIDTH, 3 * WIDTH), "c_proj": linear(WIDTH, WIDTH)}
        mlp = {"c_fc": linear(WIDTH, 4 * WIDTH), "c_proj": linear(4 * WIDTH, WIDTH)}
        return {"ln_1": norm(), "attn": attention, "ln_2": norm(), "mlp": mlp}

    blocks = [block() for _ in range(layers)]
    return {"wte": normal(VOCABULARY, WIDTH), "wpe": normal(CONTEXT, WIDTH), "blocks": blocks, "ln_f": norm()}


def test_the_same_greedy_tokens_from_one_variant():
    weights, plain = random_model(2), gpt2.forward.__wrapped__
    jitted = polyjit.jit(plain, strict=True)
    for prompt in ([5, 17, 3, 90, 41, 8, 8], [60, 2, 33], [1]):
        caches = [gpt2.empty_cache(weights, HEADS, CONTEXT) for _ in range(2)]
        got, want = (
            list(gpt2.generate(step, weights, cache, prompt, 30))
            for step, cache in zip((jitted, plain), caches, strict=True)
        )
        assert got == want and len(set(want)) > 2
        np.testing.assert_allclose(*caches, rtol=1e-3, atol=1e-3)
    assert jitted.cache_info().variants == 1


def test_the_cache_gives_what_the_whole_sequence_does():
    weights, plain, tokens = random_model(2), gpt2.forward.__wrapped__, np.arange(3, 12)
    cache = gpt2.empty_cache(weights, HEADS, CONTEXT)
    plain(weights, cache, tokens[:-1], 0)
    whole = plain(weights, gpt2.empty_cache(weights, HEADS, CONTEXT), tokens, 0)
    np.testing.assert_allclose(plain(weights, cache, tokens[-1:], len(tokens) - 1), whole, rtol=1e-3, atol=1e-3)

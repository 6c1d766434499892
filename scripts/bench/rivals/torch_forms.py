"""PyTorch's own fused kernels."""

import torch


def attention(q, k, v, **options):
    tensors = (torch.from_numpy(array)[None] for array in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)[0].numpy()


def causal_attention(q, k, v):
    return attention(q, k, v, is_causal=True, scale=0.15)

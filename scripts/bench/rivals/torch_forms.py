"""PyTorch's own fused kernels."""

import torch


def attention(q, k, v):
    tensors = (torch.from_numpy(array)[None] for array in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*tensors)[0].numpy()

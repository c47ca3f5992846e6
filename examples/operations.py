"""Runs a built-in operation on NumPy arrays, and on PyTorch's tensors if there is a GPU."""

import importlib.util

import numpy as np

import hone

a, b = np.ones((64, 32), np.float32), np.ones((32, 48), np.float32)
print("the daemon gives", hone.matmul(a, b)[0, 0])

answer = hone.lookup("matmul m=64 n=48 k=32 dtype=f32")
print(f"{answer.strategy} takes {answer.time_us:.1f} us on {answer.device}")

if importlib.util.find_spec("torch"):
    import torch

    if torch.cuda.is_available():
        x = torch.ones(16, 4096, dtype=torch.bfloat16, device="cuda")
        weight = torch.ones(4096, 4096, dtype=torch.bfloat16, device="cuda")
        print("a launch from here gives", hone.matmul(x, weight.T)[0, 0].item())

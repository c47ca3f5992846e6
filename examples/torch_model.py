"""Routes a model through Hone, and shows what each layer gains."""

import torch
from torch import nn

import hone.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(768, 768), nn.LayerNorm(768), nn.Linear(768, 30522))
model.to(device, torch.bfloat16)
x = torch.randn(512, 768, device=device, dtype=torch.bfloat16)

with torch.no_grad():
    expected = model(x)
    hone.torch.route(model)
    with hone.torch.mode(wait=True):  # Otherwise the tunes run behind the first steps.
        torch.testing.assert_close(model(x), expected, atol=0.05, rtol=0.02)
print(hone.torch.report(model))

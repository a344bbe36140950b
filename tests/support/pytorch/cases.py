"""Hands PyTorch's answers to the tests, which cannot import it."""

import numpy as np
import torch


@torch.no_grad()
def save_cases(path, model, batches, decode=lambda output: None):
    cases = np.empty(len(batches), dtype=object)
    for index, inputs in enumerate(batches):
        output = model.eval()(**inputs)[0]
        cases[index] = (
            {name: value.numpy() for name, value in inputs.items()},
            output.numpy(),
            decode(output),
        )
    np.save(path, cases)

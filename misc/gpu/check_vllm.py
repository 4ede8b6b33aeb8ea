#!/usr/bin/env python3
"""Compares kernels of the extension that misc/bench/vllm.py built with torch's own, on a GPU."""

from __future__ import annotations

import argparse

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", help="the built _C_stable_libtorch.abi3.so")
    torch.ops.load_library(parser.parse_args().extension)
    torch.manual_seed(1)
    rows = torch.randn(512, 4096, device="cuda")
    weight = torch.randn(4096, device="cuda")

    gate, value = rows.chunk(2, dim=-1)
    gated = torch.empty(gate.shape, device="cuda")
    torch.ops._C.silu_and_mul(gated, rows)
    torch.testing.assert_close(gated, torch.nn.functional.silu(gate) * value)

    normed = torch.empty_like(rows)
    torch.ops._C.rms_norm(normed, rows, weight, 1e-6)
    torch.testing.assert_close(normed, torch.nn.functional.rms_norm(rows, [4096], weight, 1e-6))
    print(f"silu_and_mul and rms_norm agree with torch on {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()

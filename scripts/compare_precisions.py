"""Trains a recipe in each precision with three seeds, and prints each run's best metrics.

    python scripts/compare_precisions.py RECIPE CORPUS [KEY=VALUE]...

Without bf16 instructions, torch's own products in bf16 are too slow for this. They are then
computed as such instructions would: from inputs in bf16, summed in float32, and rounded to bf16.
"""

import json
import os
import sys
import tempfile
import warnings

import torch
import yaml

import textnets
from textnets.kernels.precision import Product, cpu_has_bf16

PRECISIONS = ("float32", "int16", "bf16")


def emulate_bf16():
    def widened(name):
        def product(*factors, **options):
            dtype = factors[-1].dtype
            wide = [x.float() if dtype == torch.bfloat16 else x for x in factors]
            out = wide[-1].new_empty(0)
            return getattr(torch.ops.aten, name).out(*wide, **options, out=out).to(dtype)

        return product

    library = torch.library.Library("aten", "IMPL")
    warnings.filterwarnings("ignore", "Warning only once for all operators")
    for name in ("mm", "bmm", "addmm"):
        library.impl(name, widened(name), "CPU")
    # A packed product is rounded before it is added to anything.
    Product.into = lambda self, out, x: out.copy_(x @ self.weight)
    Product.added_to = lambda self, out, x: out.add_(x @ self.weight)
    return library


recipe, corpus, *pairs = sys.argv[1:]
given = {key: yaml.safe_load(value) for key, value in (pair.split("=") for pair in pairs)}
with tempfile.TemporaryDirectory() as home:
    os.environ["TEXTNETS_HOME"] = home
    for precision in [given["train.precision"]] if "train.precision" in given else PRECISIONS:
        kept_alive = emulate_bf16() if precision == "bf16" and not cpu_has_bf16() else None
        for seed in range(3):
            settings = given | {"train.precision": precision, "train.seed": seed}
            metrics = textnets.train(recipe, corpus, "compared", settings=settings)["metrics"]
            print(json.dumps({"precision": precision, "seed": seed} | metrics), flush=True)

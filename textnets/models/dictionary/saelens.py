"""A dictionary in the folder format of SAELens 6, as a JumpReLU autoencoder with the same units."""

import json

import safetensors.torch
import torch
import torch.nn.functional as F

from textnets.models.dictionary.sparse_coder import SparseCoder


@torch.no_grad()
def saelens_files(coder: SparseCoder, model_name: str, site: str) -> dict[str, bytes]:
    weights = {
        "W_enc": coder.encoder.T / coder.scale,
        "b_enc": coder.bias,
        "threshold": coder.threshold.expand(coder.size),
        "W_dec": F.normalize(coder.decoder) * coder.scale,
        "b_dec": coder.mean,
    }
    config = {
        "architecture": "jumprelu",
        "d_in": len(coder.mean),
        "d_sae": coder.size,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "normalize_activations": "none",
        "metadata": {"sae_lens_version": "6.0.0", "model_name": model_name, "hook_name": site},
    }
    return {
        "sae_weights.safetensors": safetensors.torch.save(
            {k: x.contiguous() for k, x in weights.items()}
        ),
        "cfg.json": json.dumps(config, indent=1).encode(),
    }

"""Pretrained models from Hugging Face. They need `transformers`, which is optional."""

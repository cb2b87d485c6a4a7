"""A Llama-shaped model whose prefill, decoding and training use only Tenorite's kernels."""

"""The shapes of the sweep, each from a published model. No kernel may be tuned to one of them."""

# A product is (batch, rows, columns, inner, form). The form says which operands are transposed:
# a linear layer is "nt", the gradient of its input "nn", and that of its weight "tn".
MATMUL = {
    "Llama 3 8B qkv, 1 token": (1, 1, 6144, 4096, "nt"),
    "Llama 3 8B gate and up, 1 token": (1, 1, 28672, 4096, "nt"),
    "Llama 3 8B down, 1 token": (1, 1, 4096, 14336, "nt"),
    "Llama 3 8B head, 1 token": (1, 1, 128256, 4096, "nt"),
    "Qwen 2.5 7B qkv, 4 tokens": (1, 4, 4608, 3584, "nt"),
    "Llama 3 70B down, 8 tokens": (1, 8, 8192, 28672, "nt"),
    "Llama 3 8B out, 16 tokens": (1, 16, 4096, 4096, "nt"),
    "Phi-3 mini qkv, 16 tokens": (1, 16, 9216, 3072, "nn"),
    "Qwen 2.5 7B up, 32 tokens": (1, 32, 18944, 3584, "nt"),
    "GPT-2 qkv, 32 tokens": (1, 32, 2304, 768, "nn"),
    "DeepSeek-V3 expert down, 64 tokens": (1, 64, 7168, 2048, "nt"),
    "Llama 3 8B down, 128 tokens": (1, 128, 4096, 14336, "nt"),
    "Llama 3 70B qkv, 256 tokens": (1, 256, 10240, 8192, "nt"),
    "Llama 3 8B out, 512 tokens": (1, 512, 4096, 4096, "nt"),
    "Qwen 2.5 7B down, 777 tokens": (1, 777, 3584, 18944, "nt"),
    "BERT large out, 1,024 tokens": (1, 1024, 1024, 1024, "nt"),
    "Whisper large up": (1, 1500, 5120, 1280, "nt"),
    "Llama 3 8B up, 2,048 tokens": (1, 2048, 14336, 4096, "nt"),
    "SigLIP 400M down, 4 images": (1, 2916, 1152, 4304, "nt"),
    "Llama 3 8B down, 4,096 tokens": (1, 4096, 4096, 14336, "nt"),
    "GPT-2 head": (1, 4096, 50257, 768, "nt"),
    "DeepSeek-V3 router": (1, 4096, 256, 7168, "nt"),
    "LoRA down, rank 16": (1, 4096, 16, 4096, "nt"),
    "LoRA up, rank 16": (1, 4096, 4096, 16, "nt"),
    "GPT-2 qkv, 8,192 tokens": (1, 8192, 2304, 768, "nn"),
    "GPT-2 down, 8,192 tokens": (1, 8192, 768, 3072, "nn"),
    "Llama 3 70B out, 8,192 tokens": (1, 8192, 8192, 8192, "nt"),
    "ViT-L/16 qkv, 64 images": (1, 12608, 3072, 1024, "nt"),
    "Swin-T up, 32 images": (1, 100352, 384, 96, "nt"),
    "Llama 3 8B up, input gradient": (1, 4096, 4096, 14336, "nn"),
    "GPT-2 head, input gradient": (1, 4096, 768, 50257, "nn"),
    "Llama 3 8B down, weight gradient": (1, 4096, 14336, 4096, "tn"),
    "BERT base out, weight gradient": (1, 768, 768, 65536, "tn"),
    "DETR out, weight gradient": (1, 256, 256, 60800, "tn"),
    "LoRA down, weight gradient": (1, 16, 4096, 16384, "tn"),
    "BERT base scores": (384, 512, 512, 64, "nt"),
    "BERT base values": (384, 512, 64, 512, "nn"),
    "DeepSeek-V3 absorbed keys": (128, 32, 512, 128, "nn"),
}

# These are (rows, columns, inner), of linear layers.
EIGHT_BIT = {
    "Llama 3 8B down, 32 tokens": (32, 4096, 14336),
    "Qwen 2.5 7B qkv, 512 tokens": (512, 4608, 3584),
    "Llama 3 8B up, 4,096 tokens": (4096, 14336, 4096),
    "Llama 3 70B out, 8,192 tokens": (8192, 8192, 8192),
}

# These are (groups, rows in all, columns, inner).
GROUPED = {
    "Mixtral 8x7B up": (8, 8192, 14336, 4096),
    "Qwen 3 30B gate and up": (128, 32768, 1536, 2048),
    "DeepSeek-V3 down, 32 experts": (32, 16384, 7168, 2048),
    "OLMoE down, 64 tokens": (64, 512, 2048, 1024),
}

# These are (batch, heads, key heads, queries, keys, dim, dim of v, causal).
ATTENTION = {
    "Llama 3 8B, 8,192": (1, 32, 8, 8192, 8192, 128, 128, True),
    "Llama 3 8B, 4 x 2,048": (4, 32, 8, 2048, 2048, 128, 128, True),
    "Qwen 2.5 7B, 600": (1, 28, 4, 600, 600, 128, 128, True),
    "GPT-2": (16, 12, 12, 1024, 1024, 64, 64, True),
    "Phi-3 mini": (2, 32, 32, 4096, 4096, 96, 96, True),
    "Gemma 2 9B": (1, 16, 8, 4096, 4096, 256, 256, True),
    "DeepSeek-V3": (1, 128, 128, 2048, 2048, 192, 128, True),
    "BERT large": (32, 16, 16, 512, 512, 64, 64, False),
    "ViT-L/16": (64, 16, 16, 197, 197, 64, 64, False),
    "ViT-H/14": (32, 16, 16, 257, 257, 80, 80, False),
    "SigLIP 400M": (16, 16, 16, 729, 729, 72, 72, False),
    "Whisper large": (8, 20, 20, 1500, 1500, 64, 64, False),
    "FLUX.1": (1, 24, 24, 4608, 4608, 128, 128, False),
    "Stable Diffusion 1.5": (2, 8, 8, 4096, 4096, 40, 40, False),
    "SDXL, to the prompt": (2, 10, 10, 4096, 77, 64, 64, False),
    "Llama 3 8B, decoding 1 x 8,192": (1, 32, 8, 1, 8192, 128, 128, False),
    "Llama 3 8B, decoding 32 x 2,048": (32, 32, 8, 1, 2048, 128, 128, False),
    "Llama 3 70B, checking 4 tokens": (4, 64, 8, 4, 16384, 128, 128, False),
    "Gemma 2 9B, decoding 8 x 4,096": (8, 16, 8, 1, 4096, 256, 256, False),
    "GPT-2, decoding 64 x 1,024": (64, 12, 12, 1, 1024, 64, 64, False),
    "Falcon 7B, decoding 16 x 2,048": (16, 71, 1, 1, 2048, 64, 64, False),
}
ATTENTION_BACKWARD = "Llama 3 8B, 4 x 2,048", "GPT-2", "BERT large", "FLUX.1", "Phi-3 mini"

# These are an attention's shape, a causal window, and the cap on the scores.
WINDOWED = {
    "Gemma 2 27B": ((1, 32, 16, 8192, 8192, 128, 128, True), 4096, 50.0),
    "Gemma 2 9B": ((1, 16, 8, 8192, 8192, 256, 256, True), 4096, 50.0),
    "Gemma 3 27B, with a cap": ((2, 32, 16, 4096, 4096, 128, 128, True), 1024, 50.0),
}

# These are (operator, rows, columns, dtype).
ROWS = {
    "Llama 3 sampling": ("softmax", 64, 128256, "float32"),
    "Gemma 3 sampling": ("softmax", 4, 262144, "float32"),
    "GPT-2 logits": ("softmax", 2048, 50257, "bfloat16"),
    "Mixtral router": ("softmax", 65536, 8, "float32"),
    "Swin-T windows": ("softmax", 301056, 49, "bfloat16"),
    "BERT scores": ("softmax", 196608, 512, "bfloat16"),
    "GPT-2": ("layer_norm", 8192, 768, "bfloat16"),
    "ConvNeXt-T": ("layer_norm", 401408, 96, "bfloat16"),
    "GPT-3": ("layer_norm", 2048, 12288, "bfloat16"),
    "Stable Diffusion's groups": ("layer_norm", 32, 1048576, "bfloat16"),
    "Llama 3 8B": ("rms_norm", 8192, 4096, "bfloat16"),
    "Llama 3 8B, 1 token": ("rms_norm", 1, 4096, "bfloat16"),
    "Qwen 3 queries": ("rms_norm", 262144, 128, "bfloat16"),
    "Llama 3 loss": ("cross_entropy", 2048, 128256, "bfloat16"),
    "GPT-2 loss": ("cross_entropy", 4096, 50257, "float32"),
    "ImageNet loss": ("cross_entropy", 1024, 1000, "float32"),
    "Llama 3 loss, both passes": ("cross_entropy_step", 2048, 128256, "bfloat16"),
    "ResNet-50 pooling": ("mean", 262144, 49, "bfloat16"),
    "Llama 3 8B scales": ("max", 8192, 4096, "bfloat16"),
    "Llama 3 greedy": ("argmax", 32, 128256, "float32"),
    "Llama 3 top 50": ("topk50", 32, 128256, "float32"),
    "DeepSeek-V3 router": ("topk8", 16384, 256, "float32"),
    "Llama 3 nucleus": ("sort", 32, 128256, "float32"),
    "BERT ranking": ("sort", 4096, 1000, "bfloat16"),
    "Llama 3 nucleus, sums": ("cumsum", 32, 128256, "float32"),
    "Mamba-2 chunks": ("cumsum", 32768, 256, "float32"),
}

# These are (images, channels, side, filters, filter side, stride, padding, dilation, groups), and
# then the memory format and the dtype.
CONVOLUTION = {
    "ResNet-50 stem": ((128, 3, 224, 64, 7, 2, 3, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 3 x 3, 64": ((128, 64, 56, 64, 3, 1, 1, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 3 x 3, 128": ((128, 128, 28, 128, 3, 1, 1, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 3 x 3, 256": ((128, 256, 14, 256, 3, 1, 1, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 3 x 3, 512": ((128, 512, 7, 512, 3, 1, 1, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 3 x 3, stride 2": ((128, 256, 28, 256, 3, 2, 1, 1, 1), "nhwc", "bfloat16"),
    "ResNet-50 1 x 1": ((128, 256, 14, 1024, 1, 1, 0, 1, 1), "nhwc", "bfloat16"),
    "VGG-16": ((32, 128, 56, 256, 3, 1, 1, 1, 1), "nchw", "float16"),
    "Stable Diffusion U-Net": ((4, 320, 64, 320, 3, 1, 1, 1, 1), "nchw", "float16"),
    "Stable Diffusion decoder": ((1, 128, 512, 128, 3, 1, 1, 1, 1), "nhwc", "float16"),
    "DeepLabv3, dilated": ((16, 2048, 33, 256, 3, 1, 12, 12, 1), "nhwc", "bfloat16"),
    "ResNeXt-50, 32 groups": ((128, 256, 28, 256, 3, 1, 1, 1, 32), "nhwc", "bfloat16"),
    "MobileNetV2, depthwise": ((128, 144, 56, 144, 3, 1, 1, 1, 144), "nhwc", "bfloat16"),
    "ViT-B/16 patches": ((64, 3, 224, 768, 16, 16, 0, 1, 1), "nchw", "bfloat16"),
    "ResNet-18 in f32": ((32, 128, 28, 128, 3, 1, 1, 1, 1), "nchw", "float32"),
}

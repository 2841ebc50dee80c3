"""Writes a Llama model of a few megabytes, with random weights.

usage: tiny_model.py FILE
"""

import sys

import gguf  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found,unused-ignore]

WIDTH, HIDDEN, HEADS, LAYERS = 256, 512, 4, 4
SPECIAL = [b"<unk>", b"<s>", b"</s>"]
TOKENS = SPECIAL + [b"<0x%02X>" % byte for byte in range(256)]


def describe(model: gguf.GGUFWriter) -> None:
    model.add_context_length(256)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(HIDDEN)
    model.add_block_count(LAYERS)
    model.add_head_count(HEADS)
    model.add_head_count_kv(HEADS)
    model.add_rope_dimension_count(WIDTH // HEADS)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(TOKENS)
    model.add_token_scores([0.0] * len(TOKENS))
    kinds = gguf.TokenType
    model.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)


def shapes() -> dict[str, tuple[int, ...]]:
    layer: dict[str, tuple[int, ...]] = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    layer |= {f"attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
    layer |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    return {
        "token_embd": (len(TOKENS), WIDTH),
        "output_norm": (WIDTH,),
        "output": (len(TOKENS), WIDTH),
        **{f"blk.{at}.{name}": shape for at in range(LAYERS) for name, shape in layer.items()},
    }


def main(path: str) -> None:
    model, random = gguf.GGUFWriter(path, "llama"), numpy.random.default_rng(1)
    describe(model)
    for name, shape in shapes().items():
        precision = numpy.float32 if len(shape) == 1 else numpy.float16
        model.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(precision))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


if __name__ == "__main__":
    main(sys.argv[1])

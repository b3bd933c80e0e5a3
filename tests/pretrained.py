"""Hugging Face models with small random weights, created without a download."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

ATTENTION_WINDOW = 12  # the size of a sliding window or a chunk
# Each config receives the subset of these settings that it defines.
SMALL_CONFIG = {
    "vocab_size": 257,
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "rotary_dim": 4,
    "word_embed_proj_dim": 32,
    "max_position_embeddings": 512,
    "original_max_position_embeddings": 512,
    "initializer_range": 0.2,
    "init_std": 0.2,
    "sliding_window": ATTENTION_WINDOW,
    "attention_chunk_size": ATTENTION_WINDOW,
    "use_sliding_window": True,
    "max_window_layers": 2,
    "sliding_window_pattern": 2,
    "_sliding_window_pattern": 2,
    "num_experts_per_tok": 2,
    "moe_k": 2,
    "moe_topk": 2,
    "n_group": 1,
    "topk_group": 1,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
for name in "num_experts num_local_experts n_routed_experts moe_num_experts".split():
    SMALL_CONFIG[name] = 4
for name in """intermediate_size intermediate_size_mlp ffn_dim moe_intermediate_size
               shared_expert_intermediate_size shared_intermediate_size""".split():
    SMALL_CONFIG[name] = 48


def create_byte_tokenizer(template=None):
    tokens = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", chat_template=template
    )


def select_small_settings(config):
    names = {*config.to_dict(), *config.attribute_map}
    settings = {name: value for name, value in SMALL_CONFIG.items() if name in names}
    if "head_dim" not in names:
        settings.pop("rotary_dim", None)
    for subconfig in ("text_config", "vision_config"):
        if subconfig in names:
            settings[subconfig] = select_small_settings(getattr(config, subconfig))
    return settings


def save_random_model(directory, architecture="llama", template=None, seed=0, **settings):
    """Save a random model and its tokenizer to `directory`, and return the model."""
    defaults = select_small_settings(AutoConfig.for_model(architecture))
    config = AutoConfig.for_model(architecture, **defaults | settings)
    with torch.device("meta"):
        parameter_count = AutoModelForCausalLM.from_config(config).num_parameters()
    assert parameter_count < 30_000_000, f"SMALL_CONFIG lacks the size fields of {architecture}"
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(directory)
    create_byte_tokenizer(template).save_pretrained(directory)
    return model

"""Tiny random models, each with its folder and the transformers model that it must match."""

import torch
import transformers

from reference.checkpoints import (
    GLM_ADDED,
    glm_asr_config,
    glm_asr_inputs,
    log_mel,
    new_glm_asr,
    published_glm_asr_tensors,
    randomize,
    save_checkpoint,
    save_glm_tokenizer,
)

EXACT = 2e-4  # How far logits may differ at f32.
VOCABULARY = 403
DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 16,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
SOME_IDS = [(index * index * 31 + 7) % 380 for index in range(150)]


class TinyLlama:
    def __init__(self, folder, kind="Llama", **changes):
        config = getattr(transformers, f"{kind}Config")(**{**DECODER, "eos_token_id": 2, **changes})
        self.model = randomize(getattr(transformers, f"{kind}ForCausalLM")(config))
        self.model.save_pretrained(folder)
        save_glm_tokenizer(folder, VOCABULARY)
        self.folder = folder

    @torch.no_grad()
    def logits(self, ids):
        return self.model(torch.tensor([ids])).logits[0]


class TinyWhisper:
    """As in large-v3-turbo, there are 128 mel bins and the decoder is the shallower."""

    def __init__(self, folder):
        sizes = {
            "d_model": 60,
            "encoder_ffn_dim": 100,
            "decoder_ffn_dim": 100,
            "num_mel_bins": 128,
            "vocab_size": 51866,
        }
        depths = {"encoder_layers": 3, "decoder_layers": 2, "encoder_attention_heads": 3, "decoder_attention_heads": 3}
        self.model = randomize(
            transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes, **depths))
        )
        self.model.save_pretrained(folder)
        self.folder = folder

    @torch.no_grad()
    def logits(self, samples, ids):
        return self.model(log_mel(samples, 128)[0], decoder_input_ids=torch.tensor([ids])).logits[0]


class TinyGlmAsr:
    def __init__(self, folder, audio=None, text=None, **root):
        self.config = glm_asr_config({**ENCODER, **(audio or {})}, {**DECODER, **(text or {})}, **root)
        self.model = randomize(new_glm_asr(self.config))
        self.state = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        self.tensors = published_glm_asr_tensors(self.state)
        self.folder = save_checkpoint(folder, self.config, self.tensors)
        save_glm_tokenizer(folder, VOCABULARY)
        self.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        self.placeholder = VOCABULARY - GLM_ADDED["<|pad|>"]

    def inputs(self, samples):
        return glm_asr_inputs(self.tokenizer, samples)

    @torch.no_grad()
    def logits(self, samples):
        inputs = self.inputs(samples)
        return inputs["input_ids"][0].tolist(), self.model(**inputs).logits[0]

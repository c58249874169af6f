"""GLM-TTS's own modules, from a checkout of zai-org/GLM-TTS, loaded strictly with the weights of glm_tts.py."""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import onnxruntime
import torch
import transformers
from safetensors.torch import load_file

from reference.checkpoints import Tensors
from reference.glm_tts import CODES, Sizes
from reference.published import TTS_FLOW
from reference.tts_cases import kaldi_fbank


def with_arguments(module: Any, name: str, **fixed: object) -> Any:
    """While this holds, whatever builds `module.name` builds it with these sizes."""
    build = getattr(module, name)
    return mock.patch.object(module, name, lambda **given: build(**given | fixed))


class Upstream:
    def __init__(self, checkout: Path, folder: Path, sizes: Sizes, device: str = "cpu") -> None:
        sys.path.insert(0, str(checkout))
        torch.set_grad_enabled(False)
        self.folder, self.sizes, self.device = folder, sizes, device
        self.common = importlib.import_module("cosyvoice.utils.common")
        self.encoder = self.load_encoder()
        self.llm = self.load_llm().to(device)
        self.flow = self.load_flow().to(device)
        self.hift = self.load_hift()

    def load_encoder(self) -> Any:
        modeling = importlib.import_module("utils.whisper_models.modeling_whisper")
        config = modeling.WhisperVQConfig.from_pretrained(self.folder / "speech_tokenizer", attn_implementation="sdpa")
        config.quantize_encoder_only = True  # As upstream's loader sets it.
        encoder = modeling.WhisperVQEncoder(config)
        tensors = load_file(self.folder / "speech_tokenizer/model.safetensors")
        encoder.load_state_dict({name.removeprefix("model.encoder."): tensor for name, tensor in tensors.items()})
        return encoder.eval()

    def load_llm(self) -> Any:
        llama = transformers.LlamaForCausalLM.from_pretrained(self.folder / "llm", dtype=torch.float32)
        with mock.patch.dict(sys.modules, peft=mock.MagicMock()):  # Only training uses it.
            module = importlib.import_module("llm.glmtts")
        with mock.patch.object(module, "LlamaForCausalLM", return_value=llama):
            llm = module.GLMTTS(self.folder / "llm/config.json", spk_prompt_dict_path=None)
        first, end = self.sizes.first_code, self.sizes.end_audio
        llm.set_runtime_vars(
            {"ats": first, "ate": first + CODES - 1, "boa": self.sizes.begin_audio, "eoa": end, "pad": 0}
        )
        # Trained weights never choose a text token, but random ones would.
        banned = torch.full([self.sizes.vocabulary], -torch.inf, device=self.device)
        banned[first : first + CODES] = banned[end] = 0
        llm.llama.lm_head.register_forward_hook(lambda _module, _inputs, logits: logits + banned)
        return llm.eval()

    def load_flow(self) -> Any:
        module, width = importlib.import_module("flow.flow"), self.sizes.flow_width
        with with_arguments(module, "DiT", trans_dim=width, depth=self.sizes.flow_layers, heads=width // 64):
            flow = module.Flow(self.sizes.code_width, self.sizes.code_table, **TTS_FLOW)
        flow.load_state_dict(torch.load(self.folder / "flow/flow.pt"))
        masks = importlib.import_module("utils.block_mask_util")
        vars(masks)["create_with_cache"] = masks.create  # The same mask, without a table of 10000 by 10000.
        return flow.eval()

    def load_hift(self) -> Any:
        module, width = importlib.import_module("utils.hift_util"), self.sizes.vocoder_width
        with (
            with_arguments(module, "ConvRNNF0Predictor", cond_channels=width),
            with_arguments(module, "HiFTGenerator", base_channels=width),
        ):
            return module.HiFTInference(self.folder / "hift/hift.pt", self.device)

    def tokenize(self, at_16k: Any) -> tuple[Any, Any]:
        """The codes of at most 30 s, and the vectors that they are nearest to."""
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(self.folder / "speech_tokenizer")
        padding = {"padding": "longest", "pad_to_multiple_of": 640, "return_attention_mask": True}
        features = extractor([at_16k.numpy()], sampling_rate=16000, return_tensors="pt", **padding)
        pooled: list[Any] = []
        with self.encoder.pooling_layer.register_forward_hook(lambda _module, _inputs, output: pooled.append(output)):
            codes = self.encoder(**features, return_dict=True).quantized_token_ids[0]
        return codes, pooled[0][0].T

    def voice(self, at_16k: Any, at_24k: Any) -> Tensors:
        codes, pooled = self.tokenize(at_16k)
        fbank = kaldi_fbank(at_16k)
        speaker = onnxruntime.InferenceSession(self.folder / "campplus.onnx").run(None, {"input": fbank[None].numpy()})
        return {
            "voice_codes": codes,
            "pooled": pooled,
            "voice_mel": self.hift.extract_mel(at_24k[None])[0].T,
            "fbank": fbank,
            "speaker": torch.nn.functional.normalize(torch.from_numpy(speaker[0])),
        }

    def speech_codes(self, earlier_text: list[int], text: list[int], earlier_codes: list[int], *ratios: float) -> Any:
        lists = (text, earlier_text, earlier_codes)
        given = [part for ids in lists for part in (torch.tensor([ids], device=self.device), len(ids))]
        return self.llm.inference(*given, min_token_text_ratio=ratios[0], max_token_text_ratio=ratios[1])[0]

    def mel(self, voice: Tensors, codes: Any, steps: int = 10) -> Any:
        """[frames, 80]"""
        prompt = voice["voice_codes"][None], voice["voice_mel"][None], voice["speaker"]
        return self.flow.inference_with_cache(codes[None], *prompt, steps)[0][0].T

    def sound(self, mel: Any) -> Any:
        return self.hift(mel.T[None])[0]

    def streamed_sound(self, voice: Tensors, codes: Any) -> Any:
        """The prompt is given without a batch axis, which is where upstream looks for its length."""

        def with_batch_axis(prompt_token: Any, prompt_feat: Any, **others: object) -> Any:
            return self.flow.inference_with_cache(
                prompt_token=prompt_token[None], prompt_feat=prompt_feat[None], **others
            )

        module = importlib.import_module("utils.tts_model_util")
        with mock.patch.object(module, "load_hift", return_value=self.hift):
            streamer = module.Token2Wav(
                mock.Mock(input_frame_rate=25, inference_with_cache=with_batch_axis), device="cpu"
            )
        stream = partial(streamer.token2wav_stream, embedding=voice["speaker"], prompt_feat_td=voice["voice_mel"])
        return stream(codes.tolist(), prompt_token_list=voice["voice_codes"])[0][0]

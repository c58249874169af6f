"""Published weights against transformers and against published transcripts."""

import pytest
import torch
import transformers

from harness import GLM_ASR, WEATHER_TOKENS, plain_words, run, trace, transcripts
from reference.checkpoints import log_mel
from reference.speech import RATE, english_words, read_audio, read_table, word_errors


@pytest.fixture(scope="module")
def reference_whisper(whisper_base):
    return transformers.WhisperForConditionalGeneration.from_pretrained(whisper_base, dtype=torch.float32)


def assert_greedy_tokens(folder, model, recording):
    features, _ = log_mel(read_audio(recording), 80)
    expected = model.generate(features, return_timestamps=True, force_unique_generate_call=True)[0].tolist()
    [transcript] = transcripts(folder, recording, "--precision", "f32")
    # transformers also gives the start, the language, the task and the end.
    assert [token for segment in transcript["segments"] for token in segment["tokens"]] == expected[3:-1]
    return transcript


def test_whisper_gives_the_greedy_tokens(whisper_base, reference_whisper, dusk):
    assert assert_greedy_tokens(whisper_base, reference_whisper, dusk)["language"] == "english"


def test_whisper_detects_chinese(whisper_base, reference_whisper, speech):
    assert (
        assert_greedy_tokens(whisper_base, reference_whisper, speech / "aishell_sample_0.wav")["language"] == "chinese"
    )


@pytest.mark.real
def test_int8_word_error_is_within_a_point_of_transformers(whisper_base, reference_whisper, speech):
    clips = [row for row in read_table(speech / "transcripts.tsv") if row["language"] == "en"]
    processor = transformers.WhisperProcessor.from_pretrained(whisper_base)
    words = english_words(whisper_base)
    ours = theirs = total = 0
    for clip, transcript in zip(clips, transcripts(whisper_base, *(speech / c["file"] for c in clips)), strict=True):
        samples = read_audio(speech / clip["file"])
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole)
        tokens = reference_whisper.generate(**inputs, return_timestamps=True, language="en")
        truth = words(clip["transcript"])
        theirs += word_errors(truth, words(processor.decode(tokens[0], skip_special_tokens=True)))
        ours += word_errors(truth, words(transcript["text"]))
        total += len(truth)
    print(f"word error over {total} words: gloam {ours / total:.2%}, transformers {theirs / total:.2%}")
    assert (ours - theirs) / total <= 0.01


def test_a_long_recording_has_every_sentence_in_its_place(whisper_base, speech):
    [transcript] = transcripts(whisper_base, speech / "lj001_long.ogg")
    words = english_words(whisper_base)
    for row in read_table(speech / "lj001_long.segments.tsv"):
        start, end = float(row["start_s"]), float(row["end_s"])
        heard = words("".join(s["text"] for s in transcript["segments"] if s["end"] > start and s["start"] < end))
        truth = words(row["transcript"])
        assert word_errors(truth, heard, anywhere=True) <= len(truth) / 3, row


def test_smollm2_gives_the_greedy_tokens(smollm2, smollm2_answer):
    result = run("chat", "-m", smollm2, "--precision", "f32", "--max-tokens", 64, smollm2_answer["question"])
    assert result.stdout == smollm2_answer["text"] + "\n"


def test_int8_stays_close_on_real_weights(smollm2, smollm2_answer):
    ours = trace(smollm2, smollm2_answer["ids"], precision="int8")["logits"].log_softmax(1)
    theirs = smollm2_answer["logits"].log_softmax(1)
    divergence = float((theirs.exp() * (theirs - ours)).sum(1).mean())
    print(f"mean KL divergence: {divergence:.4f}")
    assert divergence < 0.01


@pytest.mark.real
def test_glm_asr_gives_its_published_transcripts(published, speech):
    rows = [row for row in read_table(speech / "transcripts.tsv") if row["file"].startswith("glm_asr_example")]
    heard = transcripts(published(*GLM_ASR), *(speech / row["file"] for row in rows))
    assert [plain_words(t["text"]).replace(" ", "") for t in heard] == [
        plain_words(row["transcript"]).replace(" ", "") for row in rows
    ]


@pytest.mark.real
def test_glm_asr_gives_the_golden_tokens(published, weather_report):
    [transcript] = transcripts(published(*GLM_ASR), weather_report, "--precision", "bf16")
    assert [token for segment in transcript["segments"] for token in segment["tokens"]] == WEATHER_TOKENS

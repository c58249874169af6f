"""Prompts that are kept on disk."""

import pytest

from serving import serving

PROMPT = [(index * 7) % 380 for index in range(700)]


def ask(model, cache, *flags, prompt=PROMPT, size="1G"):
    """Starts a new server, and returns the tokens that it reused and its answer."""
    with serving("--chat", model, "--prompt-cache", size, *flags, env={"GLOAM_CACHE": cache}) as server:
        options = {"max_tokens": 8, "temperature": 0, "logprobs": 0, "extra_body": {"stop_token_ids": []}}
        answer = server.client.completions.create(model="any", prompt=prompt, **options)
    return answer.usage.prompt_tokens_details.cached_tokens, answer.choices


@pytest.mark.parametrize("kind", ["llama", "glm5"])
def test_a_restart_reuses_a_prompt_and_changes_no_bit(kind, llama, glm5, tmp_path):
    model, other = llama.folder if kind == "llama" else glm5, PROMPT[:300] + [1] * 50
    reused, answer = ask(model, tmp_path)
    assert reused == 0
    assert ask(model, tmp_path) == (len(PROMPT) - 1, answer)
    assert ask(model, tmp_path, prompt=other) == (256, ask(model, tmp_path / "empty", prompt=other)[1])
    assert ask(model, tmp_path, "--precision", "f32")[0] == 0
    assert {path.stat().st_mode & 0o77 for path in [tmp_path / "prompts", *(tmp_path / "prompts").iterdir()]} == {0}


@pytest.mark.parametrize("damage", [lambda old: old[:-9] + bytes([old[-9] ^ 1]) + old[-8:], lambda old: old[:5]])
def test_a_damaged_entry_is_computed_again(glm5, tmp_path, damage):
    _, answer = ask(glm5, tmp_path)
    third = sorted((tmp_path / "prompts").iterdir(), key=lambda path: -path.stat().st_mtime_ns)[2]
    third.write_bytes(damage(third.read_bytes()))
    assert ask(glm5, tmp_path) == (256, answer)
    assert ask(glm5, tmp_path) == (len(PROMPT) - 1, answer)


def test_it_stays_within_its_size_and_keeps_the_start_of_the_latest(glm5, tmp_path):
    ask(glm5, tmp_path, prompt=PROMPT[::-1])
    block = next((tmp_path / "prompts").iterdir()).stat().st_size
    ask(glm5, tmp_path, size=f"{3 * block}B")
    assert sum(path.stat().st_size for path in (tmp_path / "prompts").iterdir()) == 3 * block
    assert ask(glm5, tmp_path, size=f"{3 * block}B")[0] == 3 * 128


def test_it_deletes_no_file_of_the_users(glm5, tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/mine.txt").write_bytes(bytes(2_000_000))
    ask(glm5, tmp_path, size="1M")
    assert (tmp_path / "prompts/mine.txt").exists()

"""The web page, in Chromium, with the sample recording for a microphone."""

import os
import re
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import DUSK_WORDS, plain_words, run, wait_until
from reference.speech import RATE, read_audio, write_wav
from reference.tts_cases import SAMPLE
from serving import serving
from test_glm_chat import scripted

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("needs the chromium program")
    sound = np.concatenate([np.zeros(RATE // 2, np.float32), read_audio(SAMPLE)])
    microphone = write_wav(tmp_path_factory.mktemp("microphone") / "sound.wav", sound)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        flags.append(f"--use-file-for-fake-audio-capture={microphone}%noloop")
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def server(whisper_base, smollm2, glm_tts, tmp_path_factory):
    names = tmp_path_factory.mktemp("models")
    models = {"asr": ("whisper-base", whisper_base), "chat": ("SmolLM2", smollm2), "tts": ("tiny-glm-tts", glm_tts)}
    for name, folder in models.values():
        (names / name).symlink_to(folder)
    flags = [f"--{task}={names / name}" for task, (name, _) in models.items()]
    with serving(*flags, env={"GLOAM_VOICES": names / "voices"}) as running:
        yield running


@pytest.fixture
def page(browser, request):
    """With GLOAM_SCREENSHOTS set to a folder, each test leaves its last view there: light, dark and on a phone."""
    with browser.new_context(viewport={"width": 1100, "height": 680}) as context:
        page, faults, addresses = context.new_page(), [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda sent: addresses.append(sent.url))
        yield page
        for name, scheme, width in (("light", "light", 1100), ("dark", "dark", 1100), ("phone", "light", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 680})
            if folder := os.environ.get("GLOAM_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{request.node.name}-{name}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert faults == []
        assert all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", address) for address in addresses)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def status(page):
    return page.get_by_role("status").first


def record(page, start, seconds):
    button(page, start).press("Enter")
    expect(button(page, "Finish")).to_be_visible()
    page.wait_for_timeout(seconds * 1000)
    page.keyboard.press("Enter")


def test_a_file_is_transcribed_played_and_subtitled(page, server, whisper_base):
    page.goto(server.url)
    with page.expect_file_chooser() as chooser:
        button(page, "Choose a file").press("Enter")
    chooser.value.set_files(SAMPLE)
    for name in ("srt", "vtt"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name.upper()).click()
        assert download.value.suggested_filename == f"dusk.{name}"
        assert (
            Path(download.value.path()).read_text()
            == run("transcribe", "-m", whisper_base, SAMPLE, "--format", name).stdout
        )
    assert plain_words(" ".join(page.locator(".segments span").all_inner_texts())) == DUSK_WORDS
    assert page.locator("canvas").evaluate(
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    )
    last = page.locator(".segments button").last
    last.click()
    expect(last).to_have_attribute("aria-current", "true")
    assert page.locator("#transcribe audio").evaluate("audio => !audio.paused && audio.currentTime > 3")
    page.locator("#transcribe audio").evaluate("audio => audio.pause()")


def test_a_dropped_file_that_is_no_sound_and_then_the_microphone(page, server):
    page.goto(server.url)
    dropped = page.evaluate_handle(
        "name => { const d = new DataTransfer(); d.items.add(new File(['x'], name)); return d }", MARKUP
    )
    expect(button(page, "Record")).to_be_visible()
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    expect(status(page)).to_have_attribute("data-kind", "error")
    record(page, "Record", 4.5)
    expect(page.locator(".segments")).to_contain_text("light is fading")


def test_a_transcription_can_be_stopped(page, server, tmp_path):
    transcribed = server.metric("gloam_transcribed_seconds_total")
    page.goto(server.url)
    page.locator("#transcribe input").set_input_files(write_wav(tmp_path / "a.wav", np.tile(read_audio(SAMPLE), 100)))
    wait_until(lambda: server.load("asr") == [1, 0])
    button(page, "Stop").click()
    wait_until(lambda: server.load("asr") == [0, 0])
    assert server.metric("gloam_transcribed_seconds_total") == transcribed  # It counts only finished recordings.


def test_chat_from_the_keyboard(page, server):
    page.goto(server.url)
    page.get_by_role("tab", selected=True).press("ArrowRight")
    page.keyboard.press("Tab")
    page.keyboard.type("What is the capital of France?\n")
    expect(page.locator("#chat .assistant")).to_contain_text("Paris")
    page.keyboard.type("Now write a very long story about it.\n")
    expect(page.locator("#chat .assistant").nth(1)).to_contain_text(re.compile(r"(\w+\W+){25}"))
    page.keyboard.press("Escape")
    expect(button(page, "Stop")).to_be_hidden()


def test_reasoning_is_folded_and_text_is_never_markup(page, tmp_path):
    with serving(
        "--chat", scripted(tmp_path, ["<think>", "Hm", "</think>", "<b>x", "<|user|>"]), "--api-key", "k"
    ) as server:
        page.goto(server.url)
        for key in ("wrong", "k"):
            page.get_by_label("API key").fill(key)
            with page.expect_response("**/models"):
                page.keyboard.press("Enter")
        page.get_by_label("Message").fill(MARKUP)
        button(page, "Send").click()
        expect(page.locator(".assistant > p")).to_have_text("<b>x")
        expect(page.locator(".user")).to_have_text(MARKUP)
        assert page.locator(".log img, .log b").count() == 0
        expect(page.get_by_text("Hm", exact=True)).to_be_hidden()
        page.locator(".assistant summary").press("Enter")
        expect(page.get_by_text("Hm", exact=True)).to_be_visible()
        page.get_by_role("tab", name="Talk").click()
        expect(page.locator("#talk .models")).to_contain_text("--asr MODEL --tts MODEL")
        page.get_by_role("tab", name="Chat").click()


def test_a_voice_is_recorded_and_speaks(page, server):
    page.goto(f"{server.url}/#speak")
    page.get_by_text("Add a voice").click()
    page.get_by_label("Name").fill("Ada")
    record(page, "Record", 4.5)
    expect(page.locator("[name=audio_sample]")).to_have_value(re.compile("recording"))
    page.get_by_label("The speaker agrees").check()
    button(page, "Save voice").click()
    expect(page.locator(".new-voice .status")).to_contain_text("light is fading")
    page.get_by_label("Text to speak").fill("Good evening, and welcome.")
    with page.expect_request("**/speech") as request:
        button(page, "Listen").click()
    assert request.value.post_data_json["voice"] == "ada"
    expect(status(page)).to_have_text("Speaking…")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    same = server.client.audio.speech.create(
        model="", input="Good evening, and welcome.", voice="ada", response_format="pcm"
    )
    with wave.open(str(download.value.path())) as file:
        assert (file.getframerate(), file.readframes(10**7)) == (24000, same.content)
    expect(status(page)).to_be_empty()


def test_talk_speaks_a_sentence_before_the_next_is_written(page, server):
    """The answer is given here, in two parts, so that what is spoken when does not depend on a race."""
    page.add_init_script("""
        const real = fetch;
        window.fetch = async (path, options) => !path.endsWith("completions") ? real(path, options) : new Response(
            new ReadableStream({ start(stream) {
                window.write = (content) =>
                    stream.enqueue(`data: ${JSON.stringify({choices: [{delta: {content}}]})}\\n\\n`);
                window.end = () => stream.close();
            }}).pipeThrough(new TextEncoderStream()));
    """)
    held = []
    page.route("**/speech", lambda route: held.append(route))
    page.goto(f"{server.url}/#talk")
    record(page, "Start talking", 3)
    expect(status(page)).to_have_text("Thinking…")
    with page.expect_request("**/speech") as request:
        page.evaluate("write('Ask Dr. Lee about it. She')")
    assert request.value.post_data_json["input"].strip() == "Ask Dr. Lee about it."
    expect(status(page)).to_have_text("Waiting for the voice…")
    held[0].continue_()
    expect(status(page)).to_have_text("Speaking…")
    page.evaluate("write(' knows.'), end()")
    expect(status(page)).to_have_text("Waiting for the voice…")
    assert held[1].request.post_data_json["input"] == "She knows."
    held[1].continue_()
    expect(button(page, "Start talking")).to_be_visible()


def test_talk_through_all_three_models(page, server):
    page.goto(f"{server.url}/#talk")
    record(page, "Start talking", 4.5)
    expect(page.locator("#talk .user")).to_contain_text("light is fading")
    expect(status(page)).to_have_text("Speaking…")
    expect(page.locator("#talk .assistant > p")).not_to_be_empty()
    button(page, "Stop").click()
    expect(status(page)).to_be_empty()

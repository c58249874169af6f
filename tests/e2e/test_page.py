"""The web page, in Chromium, with the sample recording for a microphone."""

import json
import os
import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import DUSK_WORDS, plain_words, run, wait_until
from reference.speech import RATE, ROOT, read_audio, write_wav
from reference.tts_cases import SAMPLE
from serving import serving
from test_glm_chat import scripted

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
at_both_widths = pytest.mark.parametrize("page", [1100, 360], indirect=True)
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
    viewport = {"width": getattr(request, "param", 1100), "height": 680}
    with browser.new_context(viewport=viewport, permissions=["clipboard-read", "clipboard-write"]) as context:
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


def exported(page, name, take=0):
    page.get_by_label("Format").nth(take).select_option(name)
    with page.expect_download() as download:
        button(page, "Export").nth(take).click()
    return download.value.suggested_filename, Path(download.value.path()).read_text()


@at_both_widths
def test_a_file_is_transcribed_played_corrected_and_exported(page, server, whisper_base):
    page.goto(server.url)
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").press("Enter")
    chooser.value.set_files(SAMPLE)
    for name in ("srt", "vtt", "ass", "lrc"):
        expected = run("transcribe", "-m", whisper_base, SAMPLE, "--format", name).stdout
        assert exported(page, name) == (f"dusk.{name}", expected)
    assert plain_words(" ".join(page.locator(".text").all_inner_texts())) == DUSK_WORDS
    assert page.locator("canvas").evaluate(
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    )
    page.locator(".segments button").last.click()
    expect(page.locator(".segments li").last).to_have_attribute("aria-current", "true")
    assert page.locator("video").evaluate("video => !video.paused && video.currentTime > 3")

    before = json.loads(exported(page, "json")[1])["words"]
    fading = next(word for word in before if word["word"] == "fading")
    page.locator("video").evaluate("(video, at) => { video.pause(); video.currentTime = at }", fading["start"] + 0.1)
    expect(page.locator(".text [aria-current=true]")).to_have_text("fading")
    first = page.locator(".text").first
    first.fill(first.inner_text().replace("fading", "dying <b> away"))
    page.once("dialog", lambda question: question.dismiss())
    button(page, "Transcribe again").click()
    after = json.loads(exported(page, "json")[1])["words"]
    assert [word for word in before if word not in after] == [fading]
    assert "is dying <b> away over" in exported(page, "text")[1]


@at_both_widths
def test_several_files_a_video_speakers_and_translation(page, server, tmp_path):
    film = tmp_path / "film.webm"
    ffmpeg = [ROOT / ".env/build/bin/ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=s=160x90:r=2", "-i", SAMPLE]
    subprocess.run([*ffmpeg, "-shortest", "-c:a", "libopus", "-pix_fmt", "yuv420p", film], check=True)
    (tmp_path / "notes.txt").write_text("no sound")
    page.goto(server.url)
    page.get_by_label("Tell speakers apart").check()
    page.locator("#transcribe [type=file]").set_input_files([tmp_path / "notes.txt", film])
    expect(page.locator(".result").last).to_have_attribute("data-state", "done")
    expect(page.locator(".result").first).to_have_attribute("data-state", "stopped")
    expect(page.locator("video.picture")).to_be_visible()
    expect(page.locator(".speaker").first).to_have_text("A")
    button(page, "Remove").first.click()
    page.get_by_label("Language").select_option("German")
    page.get_by_label("Translate").check()
    page.evaluate(
        "() => { const real = fetch; fetch = (path, given) => { window.sent = given.body; return real(path, given) } }"
    )
    button(page, "Transcribe again").click()
    expect(page.locator(".result")).to_have_attribute("data-state", "done")
    assert page.evaluate("[sent.get('language'), sent.get('translate')]") == ["de", "true"]


def test_live_captions_and_stop_keeps_the_recording(page, server):
    page.goto(server.url)
    page.get_by_label("Live captions").check()
    button(page, "Record").click()
    expect(page.get_by_label("Captions", exact=True)).to_contain_text("stars")
    button(page, "Stop").click()
    expect(page.locator(".note")).to_contain_text("the recording is kept")
    button(page, "Transcribe again").click()
    expect(page.locator(".segments")).to_contain_text("last boats")


def test_a_dropped_file_that_is_no_sound_and_then_the_microphone(page, server):
    page.goto(server.url)
    dropped = page.evaluate_handle(
        "name => { const d = new DataTransfer(); d.items.add(new File(['x'], name)); return d }", MARKUP
    )
    expect(button(page, "Record")).to_be_visible()
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    expect(status(page)).to_have_attribute("data-kind", "error")
    expect(page.locator(".result h3")).to_have_text(MARKUP)
    record(page, "Record", 4.5)
    expect(page.locator(".segments").last).to_contain_text("the light is", ignore_case=True)


def test_a_transcription_can_be_stopped(page, server, tmp_path):
    transcribed = server.metric("gloam_transcribed_seconds_total")
    page.goto(server.url)
    page.locator("#transcribe [type=file]").set_input_files(
        write_wav(tmp_path / "a.wav", np.tile(read_audio(SAMPLE), 100))
    )
    wait_until(lambda: server.load("asr") == [1, 0])
    button(page, "Stop").click()
    wait_until(lambda: server.load("asr") == [0, 0])
    assert server.metric("gloam_transcribed_seconds_total") == transcribed  # It counts only finished recordings.


def test_chat_from_the_keyboard(page, server):
    page.goto(server.url)
    page.get_by_role("tab", selected=True).press("ArrowRight")
    for _ in ("the system prompt", "the message"):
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
        expect(page.locator(".markdown")).to_have_text("<b>x")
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
    page.get_by_label("Name", exact=True).fill("Ada")
    record(page, "Record", 4.5)
    expect(page.locator("[name=audio_sample]")).to_have_value(re.compile("recording"))
    page.get_by_label("The speaker agrees").check()
    button(page, "Save voice").click()
    expect(page.locator(".new-voice .status")).to_contain_text("the light is", ignore_case=True)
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


@at_both_widths
def test_a_chat_is_markdown_survives_a_reload_and_can_be_changed(page, server):
    asked = []
    answer = f"# Hi\n**bold** {MARKUP} ![x](http://a.test/x.png) [y](javascript:alert(1))"
    answer += "\n\n```c\nint a<b;\n```\n\n|a|\n|-|\n|1|"

    def reply(route):
        asked.append([message["content"] for message in route.request.post_data_json["messages"]])
        route.fulfill(body=f"data: {json.dumps({'choices': [{'delta': {'content': answer}}]})}\n\n")

    page.route("**/completions", reply)
    page.goto(f"{server.url}/#chat")
    page.get_by_text("System prompt").click()
    page.get_by_label("System prompt").fill("Be brief")
    page.get_by_label("Message").fill("One")
    button(page, "Send").click()
    expect(page.locator(".markdown strong")).to_have_text("bold")
    page.reload()
    expect(page.locator(".markdown td")).to_have_text("1")
    expect(page.locator(".markdown")).to_contain_text(MARKUP)
    assert page.locator(".log img, .log b, .log [href^=javascript]").count() == 0
    for name, text in (("Copy code", "int a<b;\n"), ("Copy", answer)):
        button(page, name).click()
        assert page.evaluate("navigator.clipboard.readText()") == text
    button(page, "Regenerate").click()
    expect(page.locator(".markdown td")).to_be_visible()
    button(page, "Edit").click()
    page.get_by_label("Edited message").fill("Two")
    button(page, "Send again").click()
    expect(page.locator(".markdown td")).to_be_visible()
    expect(page.locator(".user")).to_have_text("Two")
    assert asked == [["Be brief", "One"], ["Be brief", "One"], ["Be brief", "Two"]]


@at_both_widths
def test_talk_hears_a_recording_and_plays_an_intelligible_answer(page, whisper_base, smollm2, steady_piper):
    """What the page plays is caught at the speakers."""
    page.add_init_script("""
        window.played = [];
        const start = AudioBufferSourceNode.prototype.start;
        AudioBufferSourceNode.prototype.start = function (at) {
            played.push(this.buffer.getChannelData(0));
            start.call(this, at);
        };
        sessionStorage.setItem("gloam-api-key", "a (key)");
    """)
    with serving("--asr", whisper_base, "--chat", smollm2, "--tts", steady_piper, "--api-key", "a (key)") as server:
        page.goto(f"{server.url}/#talk")
        button(page, "Start talking").click()
        expect(page.locator("#talk .user").last).to_contain_text("stars")
        page.evaluate("played.length = 0")
        page.wait_for_function("() => played.reduce((sum, part) => sum + part.length, 0) > 3 * 24000")
        expect(status(page)).to_have_text("Speaking…")
        button(page, "Stop").click()
        expect(status(page)).to_be_empty()
        sound = np.array(page.evaluate("played.flatMap((part) => Array.from(part))"))
        written = plain_words(page.locator("#talk .assistant").last.inner_text()).split()
    pcm = (sound * 32767).astype(np.int16).tobytes()
    heard = plain_words(run("transcribe", "-m", whisper_base, "--raw", 24000, "-", stdin=pcm).stdout).split()
    assert len(heard) >= 5
    assert sum(word in written for word in heard) >= 0.8 * len(heard)

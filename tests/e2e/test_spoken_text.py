"""How text is read aloud, and where it is cut."""

import re
import time

import pytest

from harness import failure, run
from speaking import pieces

# Upstream's own results, wherever they are right.
AS_UPSTREAM = {
    "For homework, please finish Exercise 3 on Page 45.": (
        "for homework, please finish exercise three on page forty five."
    ),
    "Wow! Isn't that well-known?": "wow. isn't that well known?",
    "你好吗？他说：“好！”": "你好吗?他说，好。",
    "这是GLM-TTS模型": "这是glm tts模型。",
}

ENGLISH = {
    "It costs $3.50": "it costs three dollars and fifty cents.",
    "$1, £0.05 and €2.5 million": "one dollar, five pence and two point five million euros.",
    "1,234": "one thousand two hundred and thirty four.",
    "Café at noon": "café at noon.",
    "It is -5°C": "it is minus five degrees celsius.",
    "3-5 days": "three to five days.",
    "up 12.5%": "up twelve point five percent.",
    "1 km or 26 kg": "one kilometer or twenty six kilograms.",
    "at 9:05 pm": "at nine oh five p m.",
    "at 7:00": "at seven o'clock.",
    "on 2024-03-05": "on march fifth, twenty twenty four.",
    "on July 4, 1776": "on july fourth, seventeen seventy six.",
    "in 1905 and the 1980s": "in nineteen oh five and the nineteen eighties.",
    "the 21st": "the twenty first.",
    "call 555-123-4567": "call five five five, one two three, four five six seven.",
    "Dr. Lee ate 3/4": "doctor lee ate three quarters.",
    "Hi 👋🏽 there": "hi there.",
    "say <|user|> or <|audio_7|>": "say user or audio seven.",
}

CHINESE = {
    "2024年3月5日，气温-5℃，涨了12.5%。": "二零二四年三月五日，气温零下五摄氏度，涨了百分之十二点五。",
    "3-5天": "三到五天。",
    "5-3=2吗": "五减三等于二吗。",
    "亏了-300元": "亏了负三百元。",
    "共10086人": "共一万零八十六人。",
    "买2个，第2个¥3.50": "买两个，第二个三点五元。",
    "下午2:05出发": "下午两点零五分出发。",
    "请打13812345678": "请打幺三八幺二三四五六七八。",
    "跑了5km的1/3": "跑了五公里的三分之一。",
    "银行{hang2}不行(xíng)": "银<|H|><|ANG2|>不<|X|><|ING2|>。",
    "银<|H|><|ANG2|>": "银<|H|><|ANG2|>。",
    "绿{lv4}是{shi4}有{you3}": "<|L|><|V4|><|SH|><|III4|><|IOU3|>。",
}


@pytest.mark.parametrize(("written", "said"), (AS_UPSTREAM | ENGLISH | CHINESE).items())
def test_reading(written, said):
    assert pieces(written) == [said]


@pytest.mark.parametrize("text", ["", " \n", "...", "🙂 —", "。！"])
def test_nothing_to_say(text):
    assert "nothing to say" in failure("speak", "--dry-run", stdin=text.encode(), status=2)


def test_wrong_pinyin_is_named():
    assert "行{hnag2}" in failure("speak", "--dry-run", "行{hnag2}")


def test_a_piece_ends_at_the_first_mark_after_thirty():
    assert pieces("，".join(["一二三四五六七八九"] * 4)) == [
        "，".join(["一二三四五六七八九"] * 3) + "。",
        "一二三四五六七八九。",
    ]


@pytest.mark.parametrize("text", ["山" * 200, "internationalization " * 30, "go " * 500])
def test_text_without_marks_is_cut_and_loses_nothing(text):
    cut = pieces(text)
    assert len(cut) > 1
    assert re.sub(r"\W", "", "".join(cut)) == text.replace(" ", "")


def test_a_heading_is_a_sentence_and_a_wrapped_line_is_not():
    wrapped = "it was the best of times and it was the worst of all\ntimes"
    assert pieces(f"Chapter 1\n\n{wrapped}") == [f"chapter one. {wrapped.replace(chr(10), ' ')}."]


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "t").write_bytes("\ufeffFirst\r\n\r\nSecond café\r\n".encode())
    assert run("speak", "--dry-run", "-f", tmp_path / "t").stdout == "first. second café.\n"
    (tmp_path / "t").write_bytes("café au lait".encode("cp1252"))
    assert "UTF-8" in failure("speak", "--dry-run", "-f", tmp_path / "t")


@pytest.mark.parametrize("unit", ["1", "1,", "1.", "-", "$", "a", ". ", "1:", "年1", "(", "1 "])
def test_no_long_run_makes_the_rules_hang(unit):
    began = time.monotonic()
    assert pieces(unit * 50_000 + " end")[-1].rstrip(".。").endswith("end")
    assert time.monotonic() - began < 60

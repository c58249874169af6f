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
    "$50k-$70k, 5kg-10kg": "fifty thousand dollars to seventy thousand dollars, five kilograms to ten kilograms.",
    "1st-3rd, March 5 - April 2": "first to third, march fifth to april second.",
    "the 1960s-70s, in her 30s": "the nineteen sixties to seventies, in her thirties.",
    "It takes 90s": "it takes ninety seconds.",
    "$1.2T for 5m people": "one point two trillion dollars for five million people.",
    "at 10.30am on 9/11, 24/7": "at ten thirty a m on nine eleven, twenty four seven.",
    "Born 1756, died 1791": "born seventeen fifty six, died seventeen ninety one.",
    "Between 1939 and 1945 millions died": "between nineteen thirty nine and nineteen forty five millions died.",
    "$5/month or 5 mg/kg": "five dollars per month or five milligrams per kilogram.",
    "5$, ⅓ cup, 10⁶, ~5 men": "five dollars, one third cup, ten to the power of six, about five men.",
    "at Elm Dr. in St. Louis": "at elm drive in saint louis.",
    "U.S. President John F. Kennedy met Sen. Cruz": "u s president john f kennedy met senator cruz.",
    "Take plan B. It works": "take plan b. it works.",
    "See [a link](https://example.com/a?x=1)": "see a link.",
    "The greeting 你好 was taught to 300 students": "the greeting 你好 was taught to three hundred students.",
    "It cost $3 at the 全聚德店 in town": "it cost three dollars at the 全聚德店 in town.",
    "\x1b[32mGreen\x1b[0m": "green.",
    "Hi 👋🏽 there": "hi there.",
    "say <|user|> or <|audio_7|>": "say user or audio seven.",
}

CHINESE = {
    "2024年3月5日，气温-5℃，涨了12.5%。": "二零二四年三月五日，气温零下五摄氏度，涨了百分之十二点五。",
    "2024 年 3 月 5 日": "二零二四年三月五日。",
    "2030年前，2024届，2019-2020赛季": "二零三零年前，二零二四届，二零一九到二零二零赛季。",
    "1000年后，已有1234年": "一千年后，已有一千二百三十四年。",
    "歼-20，周一-周五，5万/年": "歼二十，周一到周五，五万每年。",
    "以3-1战胜，21:19获胜": "以三比一战胜，二十一比十九获胜。",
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


def test_a_small_letter_continues_a_line_and_a_list_marker_starts_one():
    assert pieces("It was the best of times, it was the\nworst") == ["it was the best of times, it was the worst."]
    item = "a list item that goes on for more than fifty of its columns"
    assert pieces(f"- {item}\n- next") == [f"{item}. next."]


def test_an_overlong_piece_is_cut_at_its_comma():
    assert pieces("山" * 20 + "，" + "水" * 45) == ["山" * 20 + "。", "水" * 45 + "。"]


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "t").write_bytes("\ufeffFirst\r\n\r\nSecond café\r\n".encode())
    assert run("speak", "--dry-run", "-f", tmp_path / "t").stdout == "first. second café.\n"
    (tmp_path / "t").write_bytes("café au lait".encode("cp1252"))
    assert "UTF-8" in failure("speak", "--dry-run", "-f", tmp_path / "t")


@pytest.mark.parametrize("unit", ["1", "1,", "1.", "-", "$", "a", ". ", "1:", "年1", "(", "1 ", "[a](", "²"])
def test_no_long_run_makes_the_rules_hang(unit):
    began = time.monotonic()
    assert pieces(unit * 50_000 + " end")[-1].rstrip(".。").endswith("end")
    assert time.monotonic() - began < 60

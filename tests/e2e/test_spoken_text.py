"""How text is read aloud, and where it is cut."""

import re
import resource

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

ABBREVIATIONS = {
    "St. Mary St.": "saint mary street.",
    "ST. MARY ST.": "saint mary street.",
    "Meet me on St. Mary St. at noon": "meet me on saint mary street at noon.",
    "St Mary's is on Main St": "saint mary's is on main street.",
    "Visit St. Louis and Mount St. Helens": "visit saint louis and mount saint helens.",
    "Go to 10 Downing St. Turn left": "go to ten downing street. turn left.",
    "It is on Birch St. Turn left": "it is on birch street. turn left.",
    "42nd St. and 5th Ave. meet": "forty second street and fifth avenue meet.",
    "the Wall St. Journal": "the wall street journal.",
    "Top 10 Things Dr. Oz Says": "top ten things doctor oz says.",
    "St. John's St. Patrick's Day parade": "saint john's saint patrick's day parade.",
    "from st. louis": "from saint louis.",
    "Dr. Lee lives on Mulholland Dr.": "doctor lee lives on mulholland drive.",
    "DR. LEE LIVES AT 12 ELM DR.": "doctor lee lives at twelve elm drive.",
    "Ask Dr. Lee, or the Dr. on call": "ask doctor lee, or the doctor on call.",
    "MR. AND MRS. SMITH": "mister and missus smith.",
    "Mr Smith met Dr Jones": "mister smith met doctor jones.",
    "She has MS. Doctors agree": "she has ms. doctors agree.",
    "Gen. Lee has a 3rd Gen. phone": "general lee has a third gen phone.",
    "Martin Luther King Jr. spoke": "martin luther king junior spoke.",
    "Acme, Inc. and Smith & Co. merged": "acme, incorporated and smith and company merged.",
    "Ft. Worth is 5 ft. away": "fort worth is five feet away.",
    "See Fig. 3, Vol. II, pp. 10-12": "see figure three, volume two, pages ten to twelve.",
    "Roe v. Wade, Lee et al. say": "roe versus wade, lee and others say.",
    "Open Mon.-Fri. in the sun": "open monday to friday in the sun.",
    "E.g. cats vs dogs": "for example cats versus dogs.",
}

NOTATION = {
    "C#, F# and C++": "c sharp, f sharp and c plus plus.",
    "a < b": "a is less than b.",
    "a<b and b>c": "a is less than b and b is greater than c.",
    "0<x<1": "zero is less than x is less than one.",
    "if count > limit": "if count is greater than limit.",
    "x <= 5, y>=-2": "x is less than or equal to five, y is greater than or equal to minus two.",
    "a != b && c == d || e": "a does not equal b and c equals d or e.",
    "p<0.05 in <5 minutes": "p is less than zero point zero five in less than five minutes.",
    "1e-5": "one times ten to the power of minus five.",
    "6.02E+23": "six point zero two times ten to the power of twenty three.",
    "10⁻³ or x⁴": "ten to the power of minus three or x to the power of four.",
    "a - b, n-1, a / b, a*b": "a minus b, n minus one, a divided by b, a times b.",
    "√2 < ∞, α = 5 μs": "the square root of two is less than infinity, alpha equals five microseconds.",
    "H₂O and 0x1F": "h two o and zero x one f.",
    "std::vector<int> in main.cc": "std vector int in main dot cc.",
    "Node.js or .NET": "node dot js or dot net.",
    "Use `httpx.Timeout` for X.509 file(s)": "use httpx dot timeout for x point five hundred and nine files.",
    "Choose File > Save": "choose file, save.",
    "text -> speech": "text to speech.",
    "> Quoted\n> words": "quoted. words.",
    '<p align="center"><b>Tom &amp; Jerry</b></p>': "tom and jerry.",
    "[![Build](https://example.com/b.svg)](https://example.com) passes": "build passes.",
}

ROMAN_NUMERALS = {
    "Henry VIII": "henry the eighth.",
    "HENRY VIII'S WIVES": "henry the eighth's wives.",
    "Louis XIV and Pope John Paul II": "louis the fourteenth and pope john paul the second.",
    "Elizabeth I was queen": "elizabeth the first was queen.",
    "King Zog I of Albania": "king zog the first of albania.",
    "Henry V. He won": "henry the fifth. he won.",
    "Henry Ⅷ, Part Ⅱ": "henry the eighth, part two.",
    "John D. Rockefeller III": "john d rockefeller the third.",
    "Chapter IV, Chapter XLII, chapter ix": "chapter four, chapter forty two, chapter nine.",
    "In Chapter I we begin": "in chapter one we begin.",
    "After World War I I left, before WWII": "after world war one i left, before world war two.",
    "Act I, Scene V": "act one, scene five.",
    "Parts I, II and V": "parts one, two and five.",
    "the Phase I trial": "the phase one trial.",
    "Super Bowl LVIII, Rocky IV, Final Fantasy VII": "super bowl fifty eight, rocky four, final fantasy seven.",
    "IV. Results": "four. results.",
    "(i) this, or (ii) that": "one this, or two that.",
} | {
    # No numerals.
    written: written.lower() + "."
    for written in [
        "I told Henry I was late",
        "Mary I love you",
        "the chapter I read, and the part I liked",
        "THE BOOK I BOUGHT",
        "In this Act I play a king",
        "After the First World War I moved",
        "MIX the DIV, a CD, an XL and my CV in Washington DC",
        "Volume MIX, Appendix C, Vitamin D, Malcolm X",
        "She needs an IV",
    ]
}

CHINESE_CODES = {
    "打110报警": "打幺幺零报警。",
    "快叫120急救车，或拨打119和122": "快叫幺二零急救车，或拨打幺幺九和幺二二。",
    "在12306买票，给12315打电话": "在幺二三零六买票，给幺二三幺五打电话。",
    "110米栏，打120分，120辆救护车": "一百一十米栏，打一百二十分，一百二十辆救护车。",
    "98年": "九八年。",
    "他生于60年，08年毕业，15年3月结婚": "他生于六零年，零八年毕业，一五年三月结婚。",
    "从98年到12年，98-99赛季": "从九八年到一二年，九八到九九赛季。",
    "活了98年，建党98年，99年的历史": "活了九十八年，建党九十八年，九十九年的历史。",
    "已经75年了，房龄68年": "已经七十五年了，房龄六十八年。",
    "20年后，30年来，80年代，工作10年": "二十年后，三十年来，八十年代，工作十年。",
    "90后和00后": "九零后和零零后。",
    "G1234次": "g幺二三四次。",
    "坐1461次列车，试了1461次": "坐幺四六幺次列车，试了一千四百六十一次。",
    "CA1831航班和MU5101": "ca幺八三幺航班和mu五幺零幺。",
    "住302房间，房间号1208，有302间房": "住三零二房间，房间号幺二零八，有三百零二间房。",
    "坐302路走318国道": "坐三零二路走三幺八国道。",
    "波音747，A380，RTX 4090，H100": "波音七四七，a三八零，rtx四零九零，h一百。",
    "iPhone15卖RMB5999，GDP 1234亿": "iphone十五卖五千九百九十九元，gdp一千二百三十四亿。",
    "编号27149，车牌京A12345": "编号二七幺四九，车牌京a幺二三四五。",
    "985高校": "九八五高校。",
    "访问127.0.0.1": "访问一二七点零点零点一。",
    "2008-08开幕": "二零零八年八月开幕。",
    "8:00 a.m.开会": "上午八点开会。",
    "用C#和C++，2<=4，误差<1e-5": "用c sharp和c加加，二小于等于四，误差小于一乘十的负五次方。",
    "Ⅱ型，III期，第IV章": "二型，三期，第四章。",
}

READINGS = AS_UPSTREAM | ENGLISH | ABBREVIATIONS | NOTATION | ROMAN_NUMERALS | CHINESE | CHINESE_CODES

FOREIGN = [
    "Der Zug fährt um 15 Uhr ab.",
    "Das kostet 25 Euro.",
    "Ich habe 3 Äpfel.",
    "DAS IST NICHT MEIN AUTO",
    "Guten Morgen!",
    "J'ai 25 ans et je vis à Paris.",
    "Tengo 3 hermanos y una hermana.",
    "¿Cuánto cuesta?",
    "Questo libro costa 20 euro, ma non ho soldi.",
    "Eu não tenho dinheiro.",
    "Ik heb geen 5 euro.",
    "Dzień dobry, jak się masz?",
    "Tôi có 2 con mèo.",
    "У меня 3 кошки.",
    "Привет",
    "Установите Python и запустите его.",
    "今日は3月5日です。",
    "ありがとう",
    "오늘은 날씨가 좋습니다.",
    "مرحبا بالعالم",
    "Καλημέρα σε όλους",
    "วันนี้อากาศดี",
    "This is the start of a long story. " * 20 + "Er sagte, dass er heute nicht mit dem Zug nach Hause fahren kann.",
]

NOT_FOREIGN = [
    "Ludwig van Beethoven",
    "Ursula von der Leyen met Oscar de la Renta",
    "Los Angeles, Las Vegas, El Paso, Rio de Janeiro, São Paulo",
    "François Müller read Der Spiegel and Les Misérables.",
    "Crème brûlée, café au lait",
    "The de facto rule has a certain je ne sais quoi.",
    "Meet Пётр Ильич Чайковский.",
    "Tchaikovsky (Пётр Ильич Чайковский) wrote ballets.",
    "The word ありがとう means thanks.",
    "Seoul (서울) is large.",
    "α + β = γ",
    "Die hard, man.",
    "See example.de/la/en/es",
    "我喜欢宇多田ヒカル的歌。",
    "《となりのトトロ》是宫崎骏的作品。",
    "柴可夫斯基（Пётр Ильич Чайковский）",
    "他在Université de la Sorbonne读书。",
    "你好读作nǐ hǎo",
    "12345",
]


@pytest.mark.parametrize(("written", "said"), READINGS.items())
def test_reading(written, said):
    assert pieces(written) == [said]


@pytest.mark.parametrize("text", FOREIGN, ids=lambda text: text[-30:])
def test_another_language_gets_one_warning_and_is_still_read(text):
    result = run("speak", "--dry-run", text)
    assert result.stderr.count("only English and Chinese") == 1
    assert result.stdout


@pytest.mark.parametrize("text", NOT_FOREIGN)
def test_a_foreign_name_gets_no_warning(text):
    assert run("speak", "--dry-run", text).stderr == ""


def test_the_warning_quotes_the_foreign_sentence():
    assert '"Er sagte, dass er heute nicht mit dem' in run("speak", "--dry-run", FOREIGN[-1]).stderr


def test_real_transcripts_lose_no_word_and_get_no_warning(speech):
    rows = [line.split("\t") for line in (speech / "transcripts.tsv").read_text().splitlines()[1:]]
    readings = {"1455": "fourteen fifty five", "1462": "fourteen sixty two", "1465": "fourteen sixty five"}
    readings |= {"i.e.": "that is", "etc.": "et cetera"}
    for text in {row[2] for row in rows}:
        result = run("speak", "--dry-run", text)
        said = re.sub("|".join(map(re.escape, readings)), lambda found: readings[found[0]], text.lower())
        assert (re.sub(r"\W", "", result.stdout), result.stderr) == (re.sub(r"\W", "", said), "")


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


def processor_seconds(text):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert pieces(text + " end")[-1].rstrip(".。").endswith("end")
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


@pytest.mark.parametrize(
    "unit",
    [
        *[
            "1",
            "1,",
            "1.",
            "-",
            "$",
            "a",
            ". ",
            "1:",
            "年1",
            "(",
            "1 ",
            "[a](",
            "²",
            "I",
            "I, ",
            "Henry ",
            "St. ",
            "1 A ",
        ],
        *[
            "(i)",
            "(iv)",
            "<",
            "<a",
            "<a>",
            "<a b",
            "<!--",
            "=",
            "a.",
            "1e",
            "x⁴",
            "é",
            "der ",
            "の",
            "я",
            "打110",
            "中A1",
            "\n>",
        ],
    ],
)
def test_the_rules_take_linear_time(unit):
    # Ten times the text would take a quadratic rule a hundred times as long.
    assert processor_seconds(unit * 50_000) < 30 * processor_seconds(unit * 5_000) + 1

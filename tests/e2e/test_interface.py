"""What programs are written against. A release may add to these lists, and may change nothing in them."""

import re

import pytest

from harness import run
from reference.speech import GLOAM, ROOT
from serving import serving
from shipped import output_of

RECORDS = ROOT / "tests/interface"


@pytest.fixture
def assert_recorded(request):
    def check(name, lines):
        if request.config.getoption("--record-interface"):
            (RECORDS / name).write_text("".join(f"{line}\n" for line in lines))
        assert lines == (RECORDS / name).read_text().splitlines(), "if it is meant, run with --record-interface"

    return check


def help_pages(*command):
    page = run(*command, "--help").stdout
    yield " ".join(("gloam", *command)), page
    for name in re.findall(r"^  (\w+)", page.partition("SUBCOMMANDS:")[2].partition("Examples:")[0], re.MULTILINE):
        yield from help_pages(*command, name)


def test_the_header_and_the_librarys_exports(assert_recorded):
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/gloam/gloam.h").read_text(), flags=re.DOTALL)
    lines = [" ".join(line.split()) for line in re.sub(r",\s+", ", ", header).splitlines() if line.strip()]
    assert_recorded("header.txt", lines)
    exports = output_of(ROOT / ".env/build/bin/nm", "-Dj", "--defined-only", GLOAM.with_name("libgloam.so")).split()
    assert sorted(exports) == sorted(f"{name}@@GLOAM_0" for name in re.findall(r" (gloam_\w+)\(", "\n".join(lines)))


def test_the_flags(assert_recorded):
    lines = []
    for command, page in help_pages():
        arguments = re.split("SUBCOMMANDS:|Examples:", page)[0]
        entries = re.findall(r"^ {2,10}((?:-\w, +)?\S.*?)(?:  |$)", arguments, re.MULTILINE)
        lines += [" ".join(f"{command} {entry}".split()) for entry in entries]
    assert_recorded("flags.txt", sorted(lines))


def test_each_commands_help_has_examples_of_its_own_flags():
    for command, page in help_pages():
        usage, _, examples = page.partition("Examples:")
        assert command in examples
        if "SUBCOMMANDS:" not in usage:
            assert [flag for flag in re.findall(r" (--[\w-]+)", examples) if flag not in usage] == []


def test_the_routes(assert_recorded, llama):
    with serving("--chat", llama.folder) as server:
        listed = server.refusal(404, "GET", "/v1/nothing")["message"].partition("It has: ")[2]
        routes = sorted(listed.split(", "))
        assert_recorded("routes.txt", routes)
        for method, path in map(str.split, routes):
            response = server.ask(method, path, b"")
            assert response.status != 405
            assert b"unknown_url" not in response.body

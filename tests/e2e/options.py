"""The flags of ./test. A plugin, since pytest would take the value of one for a path before it found conftest.py."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also run the tests that need large downloads or minutes")
    parser.addoption("--fuzz-seconds", type=int, default=0, help="fuzz each parser for so long")
    parser.addoption("--record-interface", action="store_true", help="accept the changes to tests/interface")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real") and not item.config.getoption("--real"):
        pytest.skip("runs with ./test --real")

"""libFuzzer on each parser, under ASan and UBSan: its seeds alone, or for as long as --fuzz-seconds says."""

import subprocess

import pytest

from fuzz_seeds import SEEDS
from reference.speech import ROOT

FUZZER = ROOT / "build/sanitize/fuzzer"
# A program inherits the peak memory of the process that it replaces, and libFuzzer would count all of pytest's.
IN_A_CHILD = ("sh", "-c", '"$@"; exit', "sh")


@pytest.fixture(scope="module", autouse=True)
def _built():
    subprocess.run(["bash", "-c", "source env/setup.sh && ensure_built sanitize fuzzer"], cwd=ROOT, check=True)


@pytest.mark.parametrize("target", sorted(SEEDS))
def test_only_a_clear_error_comes_of_any_input(target, tmp_path, request):
    work, seeds = tmp_path / "work", tmp_path / "seeds"
    work.mkdir()
    seeds.mkdir()
    for index, seed in enumerate(SEEDS[target](work)):
        (seeds / str(index)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
    kept = ROOT / "build/fuzz" / target
    (kept / "corpus").mkdir(parents=True, exist_ok=True)
    seconds = request.config.getoption("--fuzz-seconds")
    effort = [f"-max_total_time={seconds}", kept / "corpus"] if seconds else ["-runs=0"]
    # A config that calls for as many tensors as are allowed takes half of this time, under the sanitizers.
    limits = ["-timeout=60", "-rss_limit_mb=2500", "-max_len=32768", "-len_control=50"]
    with (kept / "log").open("w") as log:
        command = [*IN_A_CHILD, FUZZER, f"--{target}", *limits, f"-artifact_prefix={kept}/", *effort, seeds]
        status = subprocess.run(command, cwd=work, stderr=log, check=False).returncode
    assert status == 0, (kept / "log").read_text(errors="replace")[-6000:]

"""GLM-5.2's streamed experts, against Colibri."""

import json
import mmap
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from bench.contest import LIMIT, Contender, Outcome, Setting, contest, timed
from reference.glm5 import save_random_container
from reference.processes import Measurement, measure
from reference.published import GLM_52

GB_PER_LAYER = 2  # A layer's experts are 5.4 GB, which is over three times what this leaves for their cache.
VOCABULARY_PER_LAYER = 2048  # So that the head keeps its share of a token's work.
DECODED = 128
EXPERT_BYTES = 19 << 20
SAMPLED_EXPERTS = 200
# What a token multiplies in a layer. Attention's inputs come in two int8 terms, so its weights count twice.
EXPERT_WEIGHTS = (8 + 1) * 3 * 6144 * 2048
ATTENTION_WEIGHTS = 6144 * (2048 + 576) + 64 * (2048 * 256 + 512 * (192 + 256) + 256 * 6144)


class Streaming:
    def __init__(self, setting: Setting, layers: int) -> None:
        self.setting = setting
        self.budget = GB_PER_LAYER * layers
        self.vocabulary = VOCABULARY_PER_LAYER * layers
        config = GLM_52 | {"num_hidden_layers": layers, "num_nextn_predict_layers": 0, "first_k_dense_replace": 0}
        config |= {
            "indexer_types": ["full"] + ["shared"] * (layers - 1),
            "vocab_size": self.vocabulary,
            "eos_token_id": [0],
        }
        self.folder = save_random_container(setting.work / f"glm-5-random-{layers}", config)
        # If the config names a draft layer, as GLM-5.2's does, every token takes the last layer, as in Colibri.
        (self.folder / "config.json").write_text(json.dumps(config | {"num_nextn_predict_layers": 1}))
        self.notes: dict[str, str] = {}
        self.bytes_read = 0.0
        self.gloam("decode", 1)()  # Fills the cache of packed weights.
        self.notes.clear()

    def note(self, label: str, run: Measurement) -> None:
        self.notes[label] = f"| {label} | {run.disk_bytes / 1e9:.1f} GB | {run.peak_bytes / 1e9:.2f} GB |"

    def gloam(self, stage: str, tokens: int, context: int = 1) -> Contender:
        def contender() -> float:
            call = ["--stages", stage, f"--{stage}", tokens, "--context", context, "--memory", f"{self.budget}G"]
            run = self.setting.gloam("bench", "-m", self.folder, "--repeats", 1, "--json", *call)
            self.note(f"gloam, {stage} {tokens}" + f" after {context}" * (context > 1), run)
            figures = json.loads(run.stdout)
            self.bytes_read = figures[f"{stage}_expert_bytes"]
            return tokens / float(figures[f"{stage}_tok_s"])

        return contender

    def disk(self) -> float:
        """The seconds that direct reads, four at a time, take for as many bytes as gloam last read."""
        path = max(self.folder.glob("*.safetensors"), key=lambda file: file.stat().st_size)
        file = os.open(path, os.O_RDONLY | os.O_DIRECT)
        blocks = random.Random(1).choices(range(path.stat().st_size // EXPERT_BYTES), k=SAMPLED_EXPERTS)

        def read(reader: int) -> None:
            with mmap.mmap(-1, EXPERT_BYTES, flags=mmap.MAP_PRIVATE) as buffer:
                buffer.madvise(mmap.MADV_HUGEPAGE)
                for block in blocks[reader::4]:
                    os.preadv(file, [buffer], block * EXPERT_BYTES)

        with ThreadPoolExecutor(4) as pool:
            seconds = timed(lambda: list(pool.map(read, range(4))))()
        os.close(file)
        return seconds * self.bytes_read / (SAMPLED_EXPERTS * EXPERT_BYTES)

    def colibri(self, stage: str, tokens: int) -> Contender:
        """Its teacher-forced modes run given tokens: all at once, or one at a time after a prompt of two."""

        def contender() -> float:
            ids = random.Random(1).choices(range(self.vocabulary), k=tokens + (stage == "decode") * 2)
            script = self.setting.work / "colibri-tokens.json"
            script.write_text(json.dumps({"prompt_ids": ids[:2], "full_ids": ids, "tf_pred": ids}))
            settings = {"SNAP": self.folder, "REF": script, "RAM_GB": self.budget, "CTX": len(ids), "DIRECT": 1}
            settings |= {"OMP_NUM_THREADS": self.setting.threads, "TF" if stage == "prefill" else "REPLAY": 1}
            program, *arguments = self.setting.colibri.split()
            settings |= dict(word.split("=") for word in arguments if "=" in word)
            environment = os.environ | {name: str(value) for name, value in settings.items()}
            run = measure([program, *(word for word in arguments if "=" not in word)], environment)
            self.note(f"Colibri, {stage} {tokens}", run)
            rate = re.search(r"([\d.]+) (pos|tok)/s", run.stdout)
            return tokens / float(rate[1]) if rate else sys.exit(f"Colibri gave no speed: {run.stdout}")

        return contender

    def footprints(self) -> str:
        return "\n".join(
            [f"| With a budget of {self.budget} GB | Read | Peak memory |", "|---|---|---|", *self.notes.values()]
        )


def against_colibri(stage: str, tokens: int, layers: int, setting: Setting) -> str:
    if not setting.colibri:
        sys.exit("give --colibri")
    streaming = Streaming(setting, layers)
    # A virtual machine may hand idle memory back to its host, and is then slow to clear it. So gloam prefills twice,
    # and its second process finds the memory that Colibri does: that which another has just freed.
    runs = {"gloam": ""} | ({"gloam again": ", on memory just freed"} if stage == "prefill" else {})
    contenders = dict.fromkeys(runs, streaming.gloam(stage, tokens)) | {"Colibri": streaming.colibri(stage, tokens)}
    arithmetic = setting.floor(int8=2 * tokens * layers * (EXPERT_WEIGHTS + 2 * ATTENTION_WEIGHTS))
    contenders[LIMIT] = lambda: max(streaming.disk(), arithmetic())  # The one can hide behind the other.
    outcome = contest(f"GLM-5.2's widths, streamed, {stage} {tokens}", contenders, setting.rounds)
    for run, ending in runs.items():
        row = Outcome(outcome.title + ending, {name: outcome.times[name] for name in (run, "Colibri", LIMIT)})
        setting.publish(row, *(("8x", "7x") if stage == "prefill" else ("1.6x, or 90%", "1x")))
    return f"{outcome}\n\n{streaming.footprints()}"


def long_context(setting: Setting) -> str:
    streaming = Streaming(setting, 2)
    contenders = {f"gloam, after {context}": streaming.gloam("decode", DECODED, context) for context in (4096, 32768)}
    return f"{contest(f'GLM-5.2 widths, decode {DECODED}', contenders, setting.rounds)}\n\n{streaming.footprints()}"

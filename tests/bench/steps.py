#!/usr/bin/env python3
"""Scores `tutti sim --model` against the published training steps in published/steps.csv.

With --fit it also fits the presets' figures that are marked "# from steps", and gives each source's
error when that source is left out of the fit. A step's time is close to linear in each time and in
the inverse of each efficiency, so the fit simulates every step once more for each figure, and then
works on those slopes.
"""

import argparse
import csv
import json
import math
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

HERE = Path(__file__).resolve().parent
PRESETS = HERE.parents[1] / "models" / "machines"

FLAGS = {
    "machine": "machine", "gpus": "gpus", "seq": "sequence", "global_batch": "global-batch",
    "micro_batch": "micro-batch", "tp": "tensor", "pp": "pipeline", "vpp": "virtual-stages",
    "cp": "context", "ep": "expert", "zero": "zero", "shard": "shard", "precision": "precision",
    "recompute": "recompute", "attention": "attention", "sequence_parallel": "sequence-parallel",
}  # fmt: skip
SHAPE = {
    "layers": "num_hidden_layers", "hidden": "hidden_size", "ffn": "intermediate_size",
    "expert_ffn": "intermediate_size", "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads", "vocab": "vocab_size", "experts": "num_local_experts",
    "top_k": "num_experts_per_tok",
}  # fmt: skip

# The preset whose file gives a machine's figures.
PRESET_OF = {"gb200-nvl72": "dgx-b200"}
FITTED = re.compile(r"  (?P<key>\w+): (?P<number>[\d.]+)(?P<unit>us)? # from steps")

# A weak prior holds a figure that the steps say little about. Its centres are what
# tests/bench/kernels.py measures of products on Hopper, and round guesses for the rest.
GUESSES = {
    "efficiency.matmul": 0.72, "efficiency.fp8": 0.63, "efficiency.overlap": 0.8,
    "compute.kernel": 5, "compute.routing": 1000, "compute.host": 20000,
}  # fmt: skip
PRIOR_WEIGHTS = {"efficiency": 0.5, "compute": 0.015}
OWN_TO_EACH_GPU = ("efficiency.matmul", "efficiency.fp8")

NOISE = 0.04  # between software releases; smaller errors count as squares, and larger ones as such
NUDGE = 1.1

Row = dict[str, str]
Parameter = tuple[str, str]  # a preset, or "" for all, and a machine parameter
Figures = dict[Parameter, float]


@dataclass
class Step:
    row: Row
    ratio: float  # of the simulated time to the published
    slopes: Figures  # of that ratio, by the factor that slows a figure

    def ratio_with(self, factors: Figures) -> float:
        return self.ratio + sum(slope * (factors[key] - 1) for key, slope in self.slopes.items())


def simulate(tutti: str, row: Row, *more: str) -> float:
    """The ratio of the simulated time to the published one."""
    kind = "mixtral" if row["experts"] else "llama" if row["gated_mlp"] == "1" else "nemotron"
    shape = {key: int(row[column]) for column, key in SHAPE.items() if row[column]}
    flags = [f"--{flag}={row[column]}" for column, flag in FLAGS.items() if row[column]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps({"model_type": kind, **shape}))
        command = [tutti, "sim", "--model", folder, "--format=json", "--db=:memory:", *flags, *more]
        rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(rows.splitlines()[0])["time_us"] / 1e6 / float(row["step_s"])


def read_figures() -> Figures:
    figures = {}
    for path in sorted(PRESETS.glob("*.yaml")):
        for found in FITTED.finditer(path.read_text()):
            name = f"{'compute' if found['unit'] else 'efficiency'}.{found['key']}"
            figures[path.stem if name in OWN_TO_EACH_GPU else "", name] = float(found["number"])
    return figures


def slowed(name: str, value: float, factor: float) -> float:
    return value * factor if name.startswith("compute") else value / factor


def find_slopes(tutti: str, step: Step, figures: Figures) -> None:
    row = step.row
    own_preset = PRESET_OF.get(row["machine"], row["machine"])
    is_used = {"efficiency.fp8": row["precision"] == "fp8", "compute.routing": bool(row["experts"])}
    for (preset, name), value in figures.items():
        if preset in ("", own_preset) and is_used.get(name, True):
            unit = "us" if name.startswith("compute") else ""
            slower = simulate(tutti, row, f"--set={name}={slowed(name, value, NUDGE):.6f}{unit}")
            step.slopes[preset, name] = (slower - step.ratio) / (NUDGE - 1)


def fit(steps: list[Step], figures: Figures) -> Figures:
    """The factor by which to slow each figure. A source counts as the root of its steps."""
    sizes = Counter(step.row["system"] for step in steps)

    def loss(factors: Figures) -> float:
        return sum(
            math.hypot(step.ratio_with(factors) - 1, NOISE) / math.sqrt(sizes[step.row["system"]])
            for step in steps
        ) + sum(
            PRIOR_WEIGHTS[name.split(".")[0]]
            * math.log(slowed(name, figures[preset, name], factor) / GUESSES[name]) ** 2
            for (preset, name), factor in factors.items()
        )

    best = dict.fromkeys(figures, 1.0)
    stride = 0.1
    while stride > 1e-4:
        moves = [{**best, key: best[key] * (1 + by)} for key in best for by in (stride, -stride)]
        better = min(moves, key=loss)
        if loss(better) < loss(best):
            best = better
        else:
            stride /= 2
    return best


def summary(ratios: list[float]) -> str:
    errors = [abs(ratio - 1) for ratio in ratios]
    return f"mean {mean(errors):5.1%}, worst {max(errors):5.1%}"


def print_fit(steps: list[Step], figures: Figures) -> None:
    factors = fit(steps, figures)
    for (preset, name), factor in factors.items():
        print(f"{preset or 'all'}: {name}: {slowed(name, figures[preset, name], factor):.3g}")
    print(f"with those: {summary([step.ratio_with(factors) for step in steps])}")
    unseen = []
    for source in dict.fromkeys(step.row["system"] for step in steps):
        factors = fit([step for step in steps if step.row["system"] != source], figures)
        ratios = [step.ratio_with(factors) for step in steps if step.row["system"] == source]
        print(f"{source:16} left out of the fit: {summary(ratios)}")
        unseen += ratios
    print(f"{'each':16} left out of the fit: {summary(unseen)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutti")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    figures = read_figures()
    steps = []
    with (HERE / "published" / "steps.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            steps.append(Step(row, simulate(arguments.tutti, row), {}))
            print(f"{row['run']:60}{steps[-1].ratio - 1:+8.1%}", flush=True)
            if arguments.fit:
                find_slopes(arguments.tutti, steps[-1], figures)
    for source in dict.fromkeys(step.row["system"] for step in steps):
        print(f"{source:16} {summary([s.ratio for s in steps if s.row['system'] == source])}")
    print(f"{'all':16} {summary([step.ratio for step in steps])}")
    if arguments.fit:
        print_fit(steps, figures)


if __name__ == "__main__":
    main()

"""Seeded cases on which the two engines are compared, as flags of `tutti sim`.

Each family draws one case. The large ones keep to few channels or small sizes, since the exact
engine must be able to follow them.
"""

from collections.abc import Callable
from pathlib import Path
from random import Random

HERE = Path(__file__).resolve().parent
SCENARIOS = HERE.parents[1] / "scenarios"

ALL_REDUCES = ["ring", "tree", "nvls_tree", "rack_ring", "rack_tree", "rack_nvls_tree"]
ALL_REDUCES += ["hierarchical", "halving_doubling", "nccl"]
CALLS = [f"--algo {name}" for name in ALL_REDUCES + ["two_shot", "one_shot --chunk 512K"]]
CALLS += [
    f"--algo {name} --collective {collective}"
    for name, collectives in [
        ("ring", "all_gather reduce_scatter broadcast reduce"),
        ("pat", "all_gather reduce_scatter"),
        ("pairwise", "alltoall alltoallv"),
    ]
    for collective in collectives.split()
]
MACHINES = ["dgx-h100", "dgx-h100", "aws-p5", "dgx-b200", "aws-p4d", "alps", "gb200-nvl72"]
FABRICS = ["rails", "leaf-spine", "three-tier --set pod.racks=2", "dragonfly"]


def pick(draw: Random, **choices: list) -> str:
    return " ".join(f"--{name.replace('_', '-')} {draw.choice(of)}" for name, of in choices.items())


def size(draw: Random, least_bits: int, most_bits: int) -> str:
    return f"--size {int(2 ** draw.uniform(least_bits, most_bits)) // 1024 * 1024}"


def network(draw: Random) -> str:
    return pick(
        draw,
        fabric=FABRICS,
        oversubscription=[1, 2, 4, 8],
        routing=["adaptive", "ecmp"],
        placement=["block", "round-robin", "random"],
    )


def generated_plan(draw: Random) -> str:
    seed = draw.choice([0, draw.randint(1, 1000)])
    plan = f"--param kind={draw.randrange(3)} --param seed={seed}"
    return f"--algo {HERE / 'generated_all_reduce.c'} {plan}"


def small(draw: Random, _: Path) -> str:
    """Every algorithm, collective and machine, on up to 128 ranks."""
    cluster = pick(
        draw, machine=MACHINES, nodes=[2, 3, 4, 6, 8, 12, 16], nodes_per_rack=[1, 2, 3, 4, 8]
    )
    return f"{cluster} {network(draw)} {draw.choice(CALLS)} {size(draw, 10, 29)}"


def crowded(draw: Random, _: Path) -> str:
    """Scattered nodes under ECMP, on 192 to 1,024 ranks."""
    cluster = pick(draw, nodes=[24, 32, 64, 72, 128], oversubscription=[2, 4, 8], algo=ALL_REDUCES)
    scattered = "--nodes-per-rack 8 --routing ecmp --placement random"
    return f"{cluster} {scattered} {pick(draw, channels=[2, 4, 8])} {size(draw, 18, 25)}"


def large(draw: Random, _: Path) -> str:
    """512 to 2,048 ranks."""
    gpus = draw.choice([1, 2, 4, 8])
    ranks = draw.choice([512, 768, 1024, 2048])
    call = draw.choice([call for call in CALLS if "_shot" not in call and "pairwise" not in call])
    cluster = f"--nodes {ranks // gpus} --gpus-per-node {gpus} {network(draw)}"
    rest = pick(draw, nodes_per_rack=[8, 16, 32], channels=[1, 1, 2])
    return f"{cluster} {rest} {call} {size(draw, 16, 25)}"


def pipelines(draw: Random, _: Path) -> str:
    """Hundreds of chunks in a row, through thin uplinks that the levels of a tree share."""
    cluster = pick(
        draw,
        machine=["dgx-h100", "polaris", "alps", "aws-p4d", "aws-p5"],
        nodes=[24, 32, 50, 64],
        gpus_per_node=[1, 1, 2],
        nodes_per_rack=[2, 4, 8],
        oversubscription=[2, 4, 8, 16],
        routing=["adaptive", "ecmp"],
        placement=["block", "random"],
    )
    call = pick(draw, algo=["tree", "nccl:tree", "rack_tree", "hierarchical"], channels=[1, 2])
    return f"{cluster} {call} --size {draw.choice(['16M --chunk 16K', '64M --chunk 64K', '512M'])}"


def generated(draw: Random, _: Path) -> str:
    """Plans that are not built in."""
    cluster = pick(draw, nodes=[4, 8, 16, 32], gpus_per_node=[1, 2, 8], nodes_per_rack=[2, 4, 8])
    return f"{cluster} {network(draw)} {generated_plan(draw)} {size(draw, 14, 26)}"


def irregular(draw: Random, scratch: Path) -> str:
    """Tori, and rings of switches with random chords of unequal rates."""
    rows, columns = draw.choice([(4, 4), (4, 8), (8, 8)])
    count = rows * columns
    if draw.random() < 0.5:
        pairs = [(i, i // columns * columns + (i + 1) % columns, 400) for i in range(count)]
        pairs += [(i, (i + columns) % count, 400) for i in range(count)]
    else:
        pairs = [(i, (i + 1) % count, 400) for i in range(count)]
        pairs += [
            (i, (i + draw.randint(2, count - 2)) % count, draw.choice([100, 200, 400]))
            for i in range(count)
        ]
    lines = ["nodes:", *(f"  - n{i:02} s{i:02}" for i in range(count)), "links:"]
    lines += [f"  - s{one:02} s{other:02} 1 {rate}Gb/s" for one, other, rate in pairs]
    file = scratch / f"graph-{draw.randrange(10**9)}.yaml"
    file.write_text("\n".join(lines) + "\n")
    call = generated_plan(draw) if draw.random() < 0.5 else draw.choice(CALLS)
    rest = pick(draw, gpus_per_node=[1, 1, 2], routing=["adaptive", "ecmp"])
    return f"--topology {file} {rest} {call} {size(draw, 16, 26)}"


def faults(draw: Random, _: Path) -> str:
    """Faults from the start and in mid-call."""
    fault = draw.choice(
        ["node1.nic1:slow=4", "node3.nic1:down", "node0.nvlink2:down", "node2.nvlink0:slow=3"]
        + ["leaf1.0/spine:late=50us", "leaf1.0:down", "rank5:slow=2", "rank9:late=100us"]
    )
    fault += draw.choice(["", "@50us", "@100us", "@300us", "@1ms"])
    cluster = pick(draw, nodes=[4, 6, 8, 12], routing=["adaptive", "ecmp"], oversubscription=[1, 4])
    return f"{cluster} --nodes-per-rack 2 --fault {fault} {draw.choice(CALLS)} {size(draw, 23, 28)}"


def steps(draw: Random, _: Path) -> str:
    """The shipped training steps, cut down."""
    step = draw.choice(["dense-step.yaml", "moe-step.yaml --expert 16"])
    shape = pick(draw, nodes=[4, 8], scale=[0.01, 0.03, 0.1], microbatches=[2, 3], layers=[1, 2])
    return f"{SCENARIOS}/{step} {shape} --nodes-per-rack 2 --pipeline 2 {network(draw)}"


def jobs(draw: Random, scratch: Path, nodes: list[int], mib: list[int], repeats: list[int]) -> str:
    calls = ["all_reduce, algo: ring", "all_reduce, algo: tree", "all_reduce, algo: hierarchical"]
    calls += ["all_reduce, algo: nvls_tree", "all_gather", "alltoall"]
    lines = ["jobs:"] + [
        f"  job{job}: {{nodes: {draw.choice(nodes)}, collective: {draw.choice(calls)}, "
        f"size: {draw.choice(mib)}M, repeat: {draw.choice(repeats)}}}"
        for job in range(draw.randint(2, 3))
    ]
    file = scratch / f"jobs-{draw.randrange(10**9)}.yaml"
    file.write_text("\n".join(lines) + "\n")
    rest = pick(
        draw,
        gpus_per_node=[1, 2, 4],
        oversubscription=[2, 4, 8],
        routing=["adaptive", "ecmp"],
        placement=["round-robin", "random"],
    )
    return f"{file} --nodes-per-rack 4 {rest}"


def neighbours(draw: Random, scratch: Path) -> str:
    """Two or three jobs that share uplinks."""
    return jobs(draw, scratch, [4, 6, 8, 16], [1, 4, 16, 64], [1, 2, 6])


def repeats(draw: Random, scratch: Path) -> str:
    """Neighbours that run for long enough to reach a steady state."""
    return jobs(draw, scratch, [4, 6, 8], [1, 2, 8], [100, 300, 1000]) + " --channels 2"


def long_steps(draw: Random, _: Path) -> str:
    """Steps with enough microbatches to reach a steady state."""
    shape = pick(draw, pipeline=[2, 4], scale=[0.03, 0.1], microbatches=[64, 200], layers=[1, 2])
    cluster = "--nodes 16 --gpus-per-node 1 --nodes-per-rack 2"
    return f"{SCENARIOS}/moe-step.yaml --expert 4 {shape} {cluster} {network(draw)}"


# Each family, and how many of its cases a round of the benchmark has.
FAMILIES: list[tuple[Callable[[Random, Path], str], int]] = [
    (small, 6),
    (crowded, 2),
    (large, 2),
    (pipelines, 2),
    (generated, 2),
    (irregular, 2),
    (faults, 2),
    (steps, 1),
    (neighbours, 2),
    (repeats, 1),
    (long_steps, 1),
]


def draw_cases(rounds: range, scratch: Path) -> dict[str, str]:
    """The cases' flags by their names, such as crowded-7. A name always gives the same case."""
    return {
        name: f"{family(Random(name), scratch)} --seed {number}"
        for round_number in rounds
        for family, count in FAMILIES
        for number in range(round_number * count, (round_number + 1) * count)
        for name in [f"{family.__name__}-{number}"]
    }

# The tables and verdicts of tests/bench/gpu.
/^#/ { next }
$1 == "experiment" {
    for (i = 1; i <= NF; i++)
        column[$i] = i
    next
}
{
    cell = $1 SUBSEP $column["ranks"] SUBSEP $column["bytes"]
    if (!(cell in best_us) || $column["time_us"] + 0 < best_us[cell])
        best_us[cell] = $column["time_us"] + 0
}

# Prints ours, and how many times as fast it is. Leaves the geometric mean and the least of those.
function compare(ours, theirs,    ranks, i, time_us, ratio, logs) {
    printf "\n%s: us (times as fast as %s)\nranks", ours, theirs
    for (i = 1; i <= sizes; i++)
        printf " %14s", label[i]
    least = 1e9
    for (ranks = 2; ranks <= 8; ranks *= 2) {
        printf "\n%5d", ranks
        for (i = 1; i <= sizes; i++) {
            time_us = best_us[ours, ranks, bytes[i]]
            ratio = best_us[theirs, ranks, bytes[i]] / time_us
            printf " %7.1f (%.2f)", time_us, ratio
            logs += log(ratio)
            least = ratio < least ? ratio : least
        }
    }
    mean = exp(logs / (3 * sizes))
    print ""
}

function judge(what, value, bound, is_most,    is_met) {
    is_met = is_most ? value <= bound : value >= bound
    printf "%-6s %s: %.3f, aiming for at %s %.2f\n", is_met ? "met" : "MISSED", what, value,
        is_most ? "most" : "least", bound
    missed += !is_met
}

END {
    sizes = split("1K 8K 64K 512K 4M 32M 256M", label, " ")
    for (i = 1; i <= sizes; i++)
        bytes[i] = 1024 * 8 ^ (i - 1)
    printf "An empty kernel's launch takes %s us, and a device copy of 8 x 256 MiB %s us.\n",
        launch_us, copy_us

    compare("plain", "nccl")
    judge("geometric mean", mean, 1.5)
    judge("worst cell", least, 1)
    compare("registered", "nccl_windows")
    judge("geometric mean", mean, 1.25)
    judge("8 x 256 MiB in device copies", best_us["registered", 8, bytes[sizes]] / copy_us, 1.1, 1)
    compare("ring", "nccl")
    judge("geometric mean", mean, 1)
    judge("8 x 256 MiB in device copies", best_us["ring", 8, bytes[sizes]] / copy_us, 2.8, 1)
    compare("bfloat16", "plain")
    judge("time over float32's, geometric mean", 1 / mean, 1.1, 1)
    judge("time over float32's, worst cell", 1 / least, 1.1, 1)
    exit missed > 0
}

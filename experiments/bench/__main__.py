"""Run the named benchmarks, by default all, and write their tables to results/bench/."""

import argparse
import math

import pandas as pd

from experiments.bench import first_calls, metric, scale, sselm
from experiments.bench.harness import Comparison, machine
from experiments.report import Report

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        first_calls.first_fits,
        first_calls.command,
        first_calls.other_sizes,
        first_calls.warm_starts,
        first_calls.single_fits,
        sselm.sselm_sweep,
        sselm.scored_sweeps,
        sselm.sweep_on_a_metric,
        metric.rs3ml_sweep,
        metric.rs3ml_pairs,
        scale.exact_neighbors,
        scale.plain_elm,
        scale.fashion_labels,
        metric.rs3ml_large,
        metric.rs3ml_wide,
        scale.million_rows,
    )
}


def row(comparison: Comparison) -> dict[str, str]:
    work, ours, peer_name, peer, note = comparison
    cells = {
        "Work": work,
        "Cold, s": f"{ours.cold:.3g}",
        "Warm, s": f"{ours.warm:.3g}",
        "GB": "" if math.isnan(ours.gigabytes) else f"{ours.gigabytes:.1f}",
    }
    cells |= {"Peer": peer_name, "Peer, s": "", "Cold ratio": "", "Warm ratio": "", "Note": note}
    if peer is not None:
        cells["Peer, s"] = f"{peer.warm:.3g}"
        cells["Cold ratio"], cells["Warm ratio"] = (
            f"{peer.cold / ours.cold:.3g}×",
            f"{peer.warm / ours.warm:.3g}×",
        )
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {unknown.pop()}")
    report = Report("bench")
    for name, comparisons in report.datasets(names, lambda name: list(BENCHMARKS[name]())):
        report.table(name, pd.DataFrame(map(row, comparisons)).set_index("Work"), f"{name}, on {machine()}")
    report.finish()


if __name__ == "__main__":
    main()

"""Draws graphc's speed beside the fastest peer's, for each workload."""

import matplotlib.pyplot as plt


def draw(rows, path):
    """`rows` has, for each workload, the measurement of each system."""
    ratios, peers = [], []
    for row in rows.values():
        peers.append(
            min((system for system in row if system != "graphc"), key=lambda system: row[system].call)
        )
        ratios.append(row[peers[-1]].call / row["graphc"].call)
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.9 + 0.24 * len(rows)), layout="constrained")
    colors = ["#2b6cb0" if ratio >= 1 else "#c53030" for ratio in ratios]
    bars = axes.barh(list(rows), [ratio - 1 for ratio in ratios], left=1, color=colors)
    axes.bar_label(
        bars, [f"{ratio:.2f} ({peer})" for ratio, peer in zip(ratios, peers)], padding=3, fontsize=8
    )
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 4, 8, 16, 32], map(str, ticks))
    axes.set(
        xlim=(0.5, 2.5 * max(ratios)), xlabel="the fastest peer's time over graphc's: above 1, graphc wins"
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)

"""How long the command takes to show its help, and to name a mistake in a config."""

from benchmarks.processes import DPNN, measure

if __name__ == "__main__":
    for arguments, status in (("--help", 0), ("prepare labels.csv --out d --set study.sed=1", 1)):
        costs = sorted(measure([DPNN, *arguments.split()], status) for _ in range(7))
        print(f"dpnn {arguments}: {costs[len(costs) // 2]}")

"""Print the papers' tables beside ours: python -m benchmarks.papers DATA [--parts] [--methods]"""

from benchmarks.common import parser
from benchmarks.papers import accuracy, cost, robustness
from benchmarks.papers.papers import PAPERS

PARTS = {
    "tables": accuracy.tables,
    "ablations": accuracy.ablations,
    "printed": accuracy.printed,
    "baselines": accuracy.baselines,
    "tuning": accuracy.tuning,
    "corruption": robustness.corruption,
    "noise": robustness.noise_view,
    "speed": cost.speed,
    "memory": cost.memory,
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--methods", nargs="+", choices=PAPERS, default=list(PAPERS))
    options = arguments.parse_args()
    for method in options.methods:
        print(f"\n## {PAPERS[method].name}")
        for part in options.parts:
            PARTS[part](PAPERS[method], options.data)


if __name__ == "__main__":
    main()

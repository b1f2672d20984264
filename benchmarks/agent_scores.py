"""Makes the tables in docs/map-dqn.md, through `compare`, `import`, `train` and `eval`.

    python -m benchmarks.agent_scores --shared ../shared --out runs/agent-scores

`--shared` holds examples/canyon_{buses,los}.toml and data/deepsense6g/scenario*.npy. Started again
with the same `--out`, it keeps each agent's finished seeds: empty it when the code changes.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from scipy import stats

from beamloop import compare, evaluate, load_config, plan_comparison, train
from beamloop.hil.traces.importer import import_powers

OURS, TRACKERS = "map-dqn", ("tracker", "gp-tracker", "path-fit")
SCENES = "street", "canyon_buses", "canyon_los"
COLD, NO_TRIP = {"study.learn_slots": 0}, {"timing.round_s": 0}
QUARTER = {"run.probe_set": [b for b in range(256) if b % 2 == 0 and b // 32 % 2 == 0]}
HARDER = {
    "−10 dBm": ("street", {"link.transmit_power_dbm": -10}),  # noqa: RUF001
    "250 µs probes": ("street", {"timing.probe_s": 250e-6}),
    "20 buses": ("street", {"scene.moving_blockers": 20}),
    "`sivers`": ("sivers", {}),
    "`phaser`": ("phaser", {}),
}
ABLATIONS = {
    "Defaults": {},
    **{
        f"`{key} = false`": {f"agents.map-dqn.{key}": False}
        for key in ("network", "map", "motion", "sharing", "pretrained")
    },
    "With position, 2 m off": {"side.position_error_m": 2},
}
SWEEP_CASES = (1, 8), (1, 4), (6, 8)
"""Every how many measured sweeps one is kept, and the probe budget."""


def table(header, rows):
    print("| " + " | ".join(header) + " |", "|---" * len(header) + "|", sep="\n")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def mean(cells, key):
    return fmean(cell[key] for cell in cells)


def shortfall(cells):
    """The mean, and half of its 95% interval in percentage points."""
    values = [cell["shortfall"] for cell in cells]
    if len(values) < 2:
        return f"{values[0]:.2%}"
    error = stats.t.ppf(0.975, len(values) - 1) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.2%} ± {100 * error:.2f}"


class Tables:
    def __init__(self, options):
        self.options = options

    def kept(self, name, measure):
        """`measure(seed, scratch folder)` for each seed."""
        for seed in range(self.options.seeds):
            path = self.options.out / f"{name[:200]}-seed{seed}.json"
            if not path.exists():
                with tempfile.TemporaryDirectory() as scratch:
                    path.write_text(json.dumps(measure(seed, Path(scratch))))
            yield json.loads(path.read_text())

    def cells(self, scene, agent, settings):
        def measure(seed, scratch):
            source = self.options.shared / f"examples/{scene}.toml" if "canyon" in scene else scene
            plan = plan_comparison(load_config(source, settings | {"run.seed": seed}), [agent], 1)
            return compare(plan, scratch / "compared", jobs=1)["cells"][0]

        return list(self.kept("-".join([scene, agent, *map(_text, settings.items())]), measure))

    def scores(self, cases):
        def row(label, scene, agent, settings):
            cells = self.cells(scene, agent, settings)
            return (
                *(label, f"`{agent}`", shortfall(cells)),
                *(f"{mean(cells, key):.1%}" for key in ("top1", "top3")),
                *(f"{mean(cells, key):.1f}" for key in ("probes_per_slot", "rounds_per_slot")),
                f"{mean(cells, 'learn_probes'):,.0f}",
            )

        header = "Scene", "Agent", "Shortfall", "Top-1", "Top-3", "Probes", "Rounds", "Free probes"
        table(header, (row(*case) for case in cases))

    def headline(self):
        """With the presets' round trip."""
        runs = ("tracker", COLD), (OURS, COLD), (OURS, {})
        self.scores((f"`{scene}`", scene, *run) for scene in SCENES for run in runs)

    def cold(self):
        self.rivals({f"`{scene}`": (scene, {}) for scene in SCENES})

    def harder(self):
        self.rivals(HARDER)

    def rivals(self, cases):
        def cell(agent, scene, settings):
            if agent == "path-fit" and scene == "sivers":
                return "No patterns"
            return shortfall(self.cells(scene, agent, settings | COLD | NO_TRIP))

        agents = *TRACKERS, OURS
        rows = ((label, *(cell(agent, *case) for agent in agents)) for label, case in cases.items())
        table(["Scene", *(f"`{agent}`" for agent in agents)], rows)

    def learned(self):
        self.scores((f"`{scene}`", scene, OURS, NO_TRIP) for scene in (*SCENES, "phaser"))

    def delay(self):
        late = NO_TRIP | {"timing.delay_slots": 4}
        runs = ("tracker", late | COLD), (OURS, late)
        self.scores((f"`{scene}`", scene, *run) for scene in SCENES[1:] for run in runs)

    def probe_set(self):
        agents = "sweep", "supervised", OURS
        self.scores(("`street`", "street", agent, NO_TRIP | QUARTER) for agent in agents)

    def ablations(self):
        def row(label, settings):
            runs = [(scene, NO_TRIP | start) for start in (COLD, {}) for scene in SCENES[:2]]
            return label, *(shortfall(self.cells(s, OURS, settings | own)) for s, own in runs)

        names = [f"`{scene}`, {start}" for start in ("cold", "learned") for scene in SCENES[:2]]
        table(["Settings", *names], (row(*case) for case in ABLATIONS.items()))

    def deepsense(self):
        files = sorted((self.options.shared / "data/deepsense6g").glob("*_power.npy"))
        names = [file.name.removesuffix("_power.npy") for file in files]

        def row(agent, every, budget):
            own = [self.measured(file, agent, every, budget) for file in files]
            top1 = [mean(cells, "top1") for cells in own]
            probes = fmean(mean(cells, "probes_per_slot") for cells in own)
            shares = (f"{share:.1%}" for share in (*top1, fmean(top1)))
            return f"`{agent}`", str(every), str(budget), *shares, f"{probes:.2f}"

        rows = (row(agent, *case) for case in SWEEP_CASES for agent in (*TRACKERS[:2], OURS))
        table(["Agent", "Every", "Budget", *names, "Mean", "Probes"], rows)

    def measured(self, powers, agent, every, budget):
        """Trained on the first 70% of the passes, and scored frozen on the rest."""
        run = self.options.out / f"{powers.stem}-every{every}"

        def measure(seed, scratch):
            if not run.exists():
                for part in ("power", "pass"):
                    whole = np.load(powers.with_name(powers.name.replace("power", part)))
                    np.save(scratch / f"{part}.npy", whole[::every])
                import_powers(scratch / "power.npy", run, scratch / "pass.npy")
            settings = {"offline.holdout": 0.3, "offline.probe_budget": budget, "run.seed": seed}
            if agent == OURS:
                return train([run], agent, scratch / "policy", settings)["held_out"]
            return evaluate([run], agent, None, settings | {"offline.passes": "held-out"})

        seeds = self.kept(f"{run.name}-{agent}-budget{budget}", measure)
        return list(seeds) if agent == OURS else [next(seeds)]  # a tracker draws no lots


def _text(setting):
    key, value = setting
    return f"{key}={len(value) if isinstance(value, list) else value}"


def main():
    parts = "headline", "cold", "harder", "learned", "delay", "probe_set", "deepsense", "ablations"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--out", type=Path, default=Path("runs/agent-scores"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tables", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.tables:
        print(f"## {part}\n")
        getattr(Tables(options), part)()


if __name__ == "__main__":
    main()

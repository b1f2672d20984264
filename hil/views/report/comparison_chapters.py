"""What a report says of a comparison's folder."""

import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from ...compare.comparison import CELLS, RESULT, RUNS, read_result
from ...compare.means import paired_differences
from ...compare.plan import conditions, labelled, value_text
from ...config import load_config
from ...config.kept import in_folder
from ...errors import InputError
from ...traces.files import Damage
from ...traces.reader import Trace
from ..looks import ALL_SCORES, FURTHER_SCORES, INK, PALETTE, SCORES, colour
from ..stage import Stage
from .answers import difference_text
from .digest import GENIE, Curve, Digest, Entry
from .figures import ROWS_PER_FIGURE, pages_of
from .labels import shorts
from .page import Answers, Chapter, Part, Recipe, Scores, Table
from .plot_loop import latency_range_plate
from .plot_scene import routes_plate
from .plot_scores import learning_plate, probes_plate, scores_plates, varied_plate
from .run_chapters import MOST_DETAILED, detail_chapter

Record = dict[str, Any]

CURVE_NAMES = {
    "effective_rate": "measured_rate",
    "shortfall": "shortfall",
    "probes_per_slot": "probes",
    "training_loss": "training_loss",
}
MOST_CURVE_FIGURES, MOST_PAIRS = 4, 60


def comparison_chapters(folder: Path) -> list[Chapter]:
    comparison = read_result(folder / RESULT)
    try:
        return _chapters(folder, comparison)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Damage(f"{folder / RESULT} was damaged or edited: {error!r}") from None


def _chapters(folder: Path, comparison: Record) -> list[Chapter]:
    groups, study = comparison["agents"], comparison["config"]["study"]
    runs: dict[str, list[Record]] = {group: [] for group in groups}
    for cell in comparison["cells"]:
        runs[cell["group"]].append(cell)
    seeds = len(comparison["seeds"])
    facts = [
        str(folder),
        f"{seeds} seed{'s' * (seeds > 1)}",
        f"{study['learn_slots']:,} slots to learn",
        f"{study['score_slots']:,} scored",
        *(f"{key} varied" for key in comparison["vary"]),
    ]
    agents = dict.fromkeys(group["agent"] for group in groups.values())
    chapters = [
        Chapter(f"Comparison of {', '.join(agents)}", list(_parts(folder, comparison, runs)), facts)
    ]
    headings = dict(zip(runs, shorts(runs), strict=True))
    for group, (first, *_) in list(runs.items())[:MOST_DETAILED]:
        if (recorded := folder / RUNS / first["name"]).is_dir():
            chapters.append(detail_chapter(Digest(Trace(recorded)), group, headings[group]))
    return chapters


def _parts(folder: Path, comparison: Record, runs: dict[str, list[Record]]) -> Iterator[Part]:
    groups = comparison["agents"]
    variants: dict[str, list[str]] = {}
    for label, group in groups.items():
        variants.setdefault(labelled(GENIE, conditions(group["vary"])), []).append(label)
    # Agents are set against each other within a variant; a lone agent's variants, against its own.
    rivals = list(variants.values()) if len(variants) < len(groups) else [list(groups)]
    colours = {label: colour(number) for labels in rivals for number, label in enumerate(labels)}
    entries = {
        label: Entry(label, colours[label], group, _bounded(group))
        for label, group in groups.items()
    }
    lines: list[Entry] = []
    for genie, labels in variants.items():
        lines += sorted((entries[label] for label in labels), key=_shortfall)
        lines.append(_genie(genie, groups[labels[0]]))
    note = "Means over seeds, with 95% intervals (Student's t). Every agent had the same passes."
    note = note if len(comparison["seeds"]) > 1 else "One seed, so no intervals."
    yield from _opening(comparison, runs)
    note += (
        " The genie serves the best beams for free. Unscored probes leave out those on which a"
        " policy was trained beforehand."
    )
    yield Scores(lines, note, names=(*SCORES, "learn_probes"))
    yield from scores_plates(lines)
    further = Scores(list(entries.values()), "", "Further scores", tuple(FURTHER_SCORES))
    if further.columns:
        yield further
    yield from (_against(key, groups, entries) for key in conditions(comparison["vary"]))

    learn_slots = comparison["config"]["study"]["learn_slots"]
    pages = [page for labels in rivals for page in pages_of(labels, len(PALETTE))]
    curves = [
        [_curve(label, colours[label], runs[label]) for label in labels]
        for labels in pages[:MOST_CURVE_FIGURES]
    ]
    first_scored = 0 if "study.learn_slots" in comparison["vary"] else learn_slots
    caption = "Means over seeds, shaded from the lowest to the highest. Rates are as measured."
    if len(pages) > len(curves):
        caption += f" These are the first {len(curves)} of {len(pages)} sets; {RESULT} has all."
    yield from (learning_plate(page, caption, first_scored) for page in curves)
    yield from (probes_plate(page, first_scored) for page in curves)
    for page in pages_of(list(_latencies(folder, runs).items()), ROWS_PER_FIGURE):
        yield latency_range_plate(dict(page), [colours[label] for label, _ in page])
    with suppress(InputError):  # a ray-traced scenario need not be on this machine
        config = in_folder(load_config(comparison["config"]), folder)
        yield routes_plate(Stage(config, learn_slots))
    command = f"cd {shlex.quote(str(folder.resolve()))} && {comparison['command']}"
    note = "It gives this page's scores again, in a new folder."
    yield Recipe(
        command, note, tomli_w.dumps(comparison["config"]), {"beamloop": comparison["version"]}
    )


def _opening(comparison: Record, runs: dict[str, list[Record]]) -> Iterator[Part]:
    config, differences = comparison["config"], paired_differences(runs)
    timing, scene, varied = config["timing"], config["scene"], comparison["vary"]
    settings = {
        "scene.kind": f"the scene is {scene['kind']}",
        "scene.speed_kmh": f"the speed is {scene['speed_kmh']:g} km/h",
        "timing.probe_s": f"a probe takes {timing['probe_s'] * 1e6:g} µs",
        "timing.round_s": f"a round's trip takes {timing.get('round_s', 0) * 1e3:g} ms",
        "run.frozen": f"policies {'are frozen' if config['run']['frozen'] else 'go on learning'}",
    }
    if delay := timing.get("delay_slots"):
        settings["timing.delay_slots"] = f"beams take effect {delay} slots after their probes"
    settings |= {
        key: f"{key} is {' or '.join(map(value_text, own))}" for key, own in varied.items()
    }
    answers = {"Conditions": f"Simulated in lockstep: {'; '.join(settings.values())}."}
    if differences and not conditions(varied):
        pair = differences[0]
        gap, _, won = difference_text(pair)
        clear = "clearly" if pair["interval"] and pair["interval"][0] > 0 else "but not clearly"
        answers["Result"] = (
            f"{pair['better']} loses least, {clear}: {gap} points of shortfall less than "
            f"{pair['worse']}, the next best. It wins {won} seeds."
        )
    if trained := [label for label, cells in runs.items() if _known_passes(cells)]:
        answers["What went wrong?"] = (
            f"These are flattered by passes that their policy learned from: {', '.join(trained)}."
        )
    yield Answers(answers.items())
    if differences:
        header = ["Better", "Worse", "Shortfall lower by (points)", "95% interval", "Seeds won"]
        rows = [[p["better"], p["worse"], *difference_text(p)] for p in differences[:MOST_PAIRS]]
        note = (
            "Shortfall is the share of the genie's rate that is lost. Agents had the same passes, "
            "so they are set against each other seed by seed. An interval that spans zero is no "
            "clear difference."
        )
        more = f" {RESULT} has all {len(differences):,} pairs." * (len(differences) > len(rows))
        yield Table("Paired differences", header, rows, note + more)


def _known_passes(cells: Sequence[Record]) -> int:
    return sum(cell.get("trained_passes", 0) for cell in cells)


def _bounded(group: Record) -> Record:
    ends = group["intervals"]
    return {n: score.bounded(group[n], ends[n]) for n, score in ALL_SCORES.items() if n in ends}


def _shortfall(entry: Entry) -> float:
    return entry.scores["shortfall"] or 0.0


def _genie(label: str, group: Record) -> Entry:
    perfect = {"shortfall": 0, "top1": 1, "within_1db": 1, "loss_db": 0, "probes_per_slot": 0}
    intervals = {**dict.fromkeys(SCORES), "effective_rate": group["intervals"]["genie_rate"]}
    return Entry(label, INK, {**perfect, "effective_rate": group["genie_rate"]}, intervals)


def _against(key: str, groups: Record, entries: dict[str, Entry]) -> Part:
    lines: dict[str, list[tuple[Any, Entry]]] = {}
    for label, group in groups.items():
        others = dict(group["vary"])
        value = others.pop(key)
        point = value if type(value) in (int, float) else value_text(value), entries[label]
        lines.setdefault(labelled(group["agent"], others), []).append(point)
    return varied_plate(key, lines)


def _curve(label: str, own_colour: str, cells: Sequence[Record]) -> Curve:
    ends = np.array(cells[0]["curve"]["slot"], float)
    means, bands = {}, {}
    for name, stored in CURVE_NAMES.items():
        values = np.array([cell["curve"][stored] for cell in cells], float)
        with warnings.catch_warnings(action="ignore"):  # a stretch may have no value in any seed
            means[name] = np.nanmean(values, axis=0)
        if len(cells) > 1:
            bands[name] = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    return Curve(label, own_colour, ends - (np.diff(ends, prepend=0) + 1) / 2, means, bands)


def _latencies(folder: Path, runs: dict[str, list[Record]]) -> dict[str, list[float]]:
    """Timings are kept in the cells' own files, which a user may have deleted."""
    latencies = {}
    for label, cells in runs.items():
        with suppress(Damage):
            kept = [
                read_result(folder / CELLS / f"{cell['name']}.json")["loop_us"] for cell in cells
            ]
            latencies[label] = np.median(
                [(own["p50"], own["p99"]) for own in kept], axis=0
            ).tolist()
    return latencies

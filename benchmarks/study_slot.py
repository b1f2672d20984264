"""A whole slot of a study on `street`, beside the release: nodes, agent, scores and the run folder.

It is timed from the study's first batch of records to its last, which leaves out start-up.
"""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks import released
from benchmarks.rows import Row, faster, interleaved

STUDY = """
import pathlib, tempfile, time
from {config} import load_config
from {session} import run

def timed():
    lengths = {{"study.learn_slots": {learn_slots}, "study.score_slots": {score_slots}}}
    config, marks = load_config("street", {{"run.agent": "{agent}", **lengths}}), []
    with tempfile.TemporaryDirectory() as out:
        mark = lambda rows: marks.append((time.perf_counter(), int(rows["slot"][-1])))
        run(config, pathlib.Path(out), study=True, progress=mark)
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1]) * 1e6
"""
OURS = {"config": "beamloop.hil.config", "session": "beamloop.hil.runs.session"}
THEIRS = {"config": "hil.config", "session": "hil.study.session"}


def rows(options: Namespace) -> Iterator[Row]:
    for agent, learn_slots, repeats, least in (("tracker", 0, 5, 2), ("map-dqn", 2000, 3, 1.5)):
        study = {"agent": agent, "learn_slots": learn_slots, "score_slots": 4000 - learn_slots}
        with (
            released.timer(STUDY.format(**OURS, **study), released=False) as ours,
            released.timer(STUDY.format(**THEIRS, **study), released=True) as theirs,
        ):
            ours_us, their_us = interleaved(ours, theirs, repeats=repeats)
        work = f"A whole slot of a study, `{agent}`"
        yield faster(work, ours_us, released.NAME, their_us, least)

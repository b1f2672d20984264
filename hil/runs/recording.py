"""Scores finished slots and commits them to the run folder, off the control path."""

import math
import time
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ..config import Config
from ..errors import RunError
from ..loop.background import Background
from ..loop.records import SlotRecord
from ..loop.rows import capture_rows, score_as_measured, slot_rows
from ..loop.rules import Rules
from ..traces.events import Event, Report
from ..traces.layout import MAX_METRICS
from ..traces.metrics import write_metric_names
from ..traces.reader import Trace
from ..traces.summary import Summary
from ..traces.writer import TraceWriter
from .scoring import Scorer

BATCH_SLOTS, BATCH_CAPTURES, BATCH_S = 256, 16384, 0.25
QUEUE_SLOTS = 4096

Progress = Callable[[NDArray[Any]], None]
"""Called with each batch of slot records, once they are committed."""


class Recording:
    """Slots before `first_scored` are left out of the scores.

    Unless `timed`, lockstep slots are batched by their number alone, never by the wall clock.
    """

    def __init__(
        self,
        config: Config,
        rules: Rules,
        scorer: Scorer,
        report: Report,
        progress: Progress | None = None,
        first_scored: int = 0,
        timed: bool = True,
    ) -> None:
        self.summary = Summary(rules.nodes, rules.served_beams)
        self.learn_probes = 0
        self.writer: TraceWriter | None = None
        self._scorer, self._report, self._progress = scorer, report, progress
        self._rules, self._with_samples = rules, config.record.samples
        self._first_scored = first_scored
        self._earlier: Trace | None = None
        self._differs = False
        self._metric_names: list[str] = []
        self._batch: list[SlotRecord] = []
        self._batch_captures = 0
        self._batch_s = BATCH_S if timed else math.inf
        self._batch_due = time.monotonic() + self._batch_s
        self._queue: Background[list[SlotRecord]] | None = None
        if config.realtime:
            self._queue = Background("recorder", self._commit_all, QUEUE_SLOTS)

    def take_over(self, earlier: Trace) -> None:
        """Count the slots of `earlier`. Those that are run again are not written again."""
        self._earlier, self._metric_names = earlier, list(earlier.metric_names)
        for rows in earlier.blocks():
            self._count(rows)

    def add(self, record: SlotRecord) -> None:
        """Raises RunError if the slot cannot be kept: a run stops rather than drop one."""
        if self._queue:
            # The slots that a late decision overran come all at once, and take one place.
            self._batch.append(record)
            if record.missed:
                return
            batch, self._batch = self._batch, []
            if not self._queue.submit(batch):
                raise self._queue.error or RunError("the disk cannot keep up with the recording")
            return
        if self._earlier is not None and record.slot < len(self._earlier):
            self._compare(record, self._earlier.slots(record.slot)[0])
            return
        self._batch.append(record)
        self._batch_captures += sum(record.captures)
        full = len(self._batch) >= BATCH_SLOTS or self._batch_captures >= BATCH_CAPTURES
        if full or time.monotonic() > self._batch_due:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._batch_captures = self._batch, [], 0
        if batch and self._queue:
            self._queue.submit(batch)
        elif batch:
            self._commit(batch)
        self._batch_due = time.monotonic() + self._batch_s

    def close(self) -> None:
        self.flush()
        if self._queue:
            self._queue.close()
            if self._queue.error:
                raise self._queue.error

    def _compare(self, record: SlotRecord, row: Any) -> None:
        if not self._differs and record.commanded != row["commanded"].tolist():
            self._differs = True
            text = "this build decides otherwise than the recording, so the resume is not exact"
            self._report(Event("diverged", text, record.slot))

    def _commit_all(self, batches: list[list[SlotRecord]]) -> None:
        records = [record for batch in batches for record in batch]
        for start in range(0, len(records), BATCH_SLOTS):
            self._commit(records[start : start + BATCH_SLOTS])

    def _commit(self, records: list[SlotRecord]) -> None:
        rows = slot_rows(records, self._rules)
        unscored = int((rows["slot"] < self._first_scored).sum())
        score_as_measured(rows[:unscored], records[:unscored], self._rules)
        self._scorer.score(rows[unscored:], records[unscored:])
        if self._queue and self._earlier:
            rows["restarted"] = rows["slot"] == len(self._earlier)
        try:
            self._place_metrics(rows, records)
            if self.writer:
                self.writer.append(rows, *capture_rows(records, self._rules, self._with_samples))
        finally:
            self._count(rows[rows["slot"] < self.writer.slots] if self.writer else rows)
        if self._progress:
            self._progress(rows)

    def _place_metrics(self, rows: NDArray[Any], records: list[SlotRecord]) -> None:
        """Each name keeps the column that it got when it first came."""
        names, known = self._metric_names, len(self._metric_names)
        for row, record in enumerate(records):
            for name, value in (record.metrics or {}).items():
                if name not in names and len(names) < MAX_METRICS:
                    names.append(name)
                if name in names:
                    rows["metrics"][row, names.index(name)] = value
        if self.writer and len(names) > known:
            write_metric_names(self.writer.folder, names)

    def _count(self, rows: NDArray[Any]) -> None:
        unscored = int((rows["slot"] < self._first_scored).sum())
        self.learn_probes += int(rows["probes"][:unscored].sum())
        self.summary.add(rows[unscored:])

"""The run folder of a live run: a new one, or one that the run goes on with."""

import hashlib
import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from pathlib import Path

from ..config import Config
from ..config.files import settings_by_key
from ..config.kept import as_stored
from ..errors import InputError
from ..phy.codebook import build_codebook
from ..phy.pilot import pilot_digest
from ..traces import layout
from ..traces.events import Event, Report
from ..traces.files import refuse_existing
from ..traces.inputs import keep_inputs
from ..traces.manifest import Layout, Manifest
from ..traces.reader import Trace
from ..traces.space import require_space, slot_bytes
from ..traces.verify import require_resumable
from ..traces.writer import TraceWriter, has_begun
from .roster import checked_agent
from .testbed import Testbed

FREE_TO_CHANGE = (
    *("run.slots", "run.transport", "loop.*", "record.checkpoint_every"),
    *("offline.*", "*uri", "mobile.armed", "side.gpsd"),
)
"""Keys that do not shape what is recorded."""


class RunFolder:
    """Refuses what it can before any radio is touched, and changes nothing until `open`."""

    def __init__(
        self, path: Path, config: Config, scored: range, resume: bool, stack: ExitStack
    ) -> None:
        self.path = path
        self.earlier: Trace | None = None
        """What a resumed run has recorded so far."""
        self._config, self._scored, self._stack = config, scored, stack
        self._reservation = stack.enter_context(_reserved(path))
        if not resume:
            refuse_existing(path)
        elif has_begun(path):
            Trace(path)  # only a run folder is given a lock
            self._writer = stack.enter_context(TraceWriter(path))
            self._reservation.close()
            self.earlier = stack.enter_context(closing(Trace(path)))
            self._check_same_run(self.earlier)
            require_resumable(self.earlier)
        self._stored = as_stored(config)
        self._check_space(scored.stop - len(self.earlier or ()))

    @property
    def start_policy(self) -> Path | None:
        """The user's file may change, so a resumed run takes its own copy."""
        resumed = self.earlier is not None and self._config.run.policy
        return self.path / layout.START_POLICY if resumed else self._config.run.policy

    def open(
        self, testbed: Testbed, fixed_beams: Sequence[int] | None, report: Report
    ) -> TraceWriter:
        self.manifest = manifest = _manifest(testbed, self._stored, self._scored.start, fixed_beams)
        if self.earlier is not None:
            self.manifest = self.earlier.manifest
            self._check_same_radios(self.earlier.manifest, manifest)
            for note in self._writer.go_on(self.earlier):
                report(Event("rebuilt", note))
            return self._writer
        files = {}
        if self.start_policy:
            files[layout.START_POLICY] = self.start_policy.read_bytes()
        self._writer = self._stack.enter_context(TraceWriter(self.path))
        self._reservation.close()
        keep_inputs(self._config, self._stored, self.path)
        self._writer.begin(manifest, files)
        return self._writer

    def _check_same_run(self, trace: Trace) -> None:
        if trace.config is None:
            raise InputError(f"{self.path} was imported, and cannot be resumed")
        then, now = settings_by_key(trace.config), settings_by_key(self._config)
        for key in {**then, **now}:
            if then.get(key) != now.get(key) and not any(fnmatch(key, k) for k in FREE_TO_CHANGE):
                raise InputError(
                    f"{self.path} was recorded with {key} = {then.get(key)}, not {now.get(key)}; "
                    f"resume with the same settings, or with {self.path / layout.CONFIG} as CONFIG"
                )
        if trace.manifest.learn_slots != self._scored.start:
            raise InputError(f"{self.path} is part of a study, which scores other slots")
        if len(trace) > self._scored.stop:
            raise InputError(f"{self.path} has {len(trace)} slots already; raise --slots")

    def _check_same_radios(self, then: Manifest, now: Manifest) -> None:
        for name, device in now.devices.items():
            for key in ("serial", "calibration"):
                if then.devices.get(name, {}).get(key) != device[key]:
                    raise InputError(
                        f"{name} has another {key} than {self.path} records; start a new run"
                    )

    def _check_space(self, slots: int) -> None:
        """Against the least that the slots can take: how much an agent probes is not known yet."""
        config, record = self._config, self._config.record
        swept = (len(build_codebook(config)) - 1) / record.sweep_every if record.sweep_every else 0
        samples = config.capture_samples if record.samples else 0
        needed_bytes = slots * slot_bytes(len(config.nodes), 1 + swept, samples)
        advice = "make room, lower --slots, or set record.samples=false"
        require_space(self.path, needed_bytes, advice)


def _reserved(path: Path) -> socket.socket:
    """Holds the name until the folder has its own lock, so that a second run touches no radio.

    A name in Linux's abstract socket space leaves no file, and ends with its process.
    """
    reservation = socket.socket(socket.AF_UNIX)
    try:
        reservation.bind(
            b"\0beamloop-" + hashlib.sha256(bytes(path.resolve())).hexdigest().encode()
        )
    except OSError:
        reservation.close()
        raise InputError(f"cannot record in {path}: another run is writing to it") from None
    return reservation


def _manifest(
    testbed: Testbed, stored: Config, learn_slots: int, fixed_beams: Sequence[int] | None
) -> Manifest:
    config, codebook = testbed.config, testbed.codebook
    names = tuple(node.name for node in config.nodes)
    learns = checked_agent(config)[0].learns and not config.run.frozen
    devices = [device.model_dump(mode="json") for device in testbed.devices]
    return Manifest(
        layout=Layout(
            nodes=names,
            grid_shape=codebook.grid_shape,
            beams=len(codebook),
            codebook=codebook.digest(),
            pilot=pilot_digest(config),
            capture_samples=config.capture_samples if config.record.samples else 0,
            sample_rate_hz=config.sample_rate_hz,
            carrier_hz=config.link.carrier_hz,
            slot_s=config.slot_s,
            probe_s=testbed.probe_s,
            slot_fields=layout.slot_fields(len(names), config.side.has_position, learns),
        ),
        seed=config.run.seed,
        learn_slots=learn_slots,
        fixed_beams=None if fixed_beams is None else tuple(fixed_beams),
        devices=dict(zip(names, devices, strict=True)),
        config=stored.model_dump(mode="json", exclude_none=True),
    )

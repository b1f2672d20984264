"""Reads timed positions from a table or from SUMO's floating car data (FCD)."""

import gzip
import re
import unicodedata
import zlib
from array import array
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..files.opening import column_key
from ..files.table import Table

MAX_FIXES = 1_000_000
MAX_TRACKS = 10_000
MAX_BYTES = 256 << 20
CHUNK_BYTES = 1 << 20
DAY_S = 86_400

TRACK = ("track", "track_id", "id", "name", "pass", "route", "trip", "vehicle", "vehicle_id")
SECONDS = ("time_s", "t_s", "time", "t", "timestamp", "seconds", "datetime", "timestep_time")
MILLISECONDS = ("time_ms", "t_ms", "timestamp_ms")
X, Y = ("x_m", "east_m", "x", "vehicle_x"), ("y_m", "north_m", "y", "vehicle_y")
LATITUDE = ("latitude_deg", "lat_deg", "latitude", "lat")
LONGITUDE = ("longitude_deg", "lon_deg", "longitude", "lon", "lng", "long", "lng_deg", "long_deg")
HEIGHT = ("height_m", "z_m", "height", "z")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d):(\d\d(?:\.\d*)?)")
"""Days, hours, minutes and seconds, as SUMO's --human-readable-time writes them."""


class Fixes(NamedTuple):
    values: NDArray[np.float64]
    """[fixes, 4]: x or longitude, y or latitude, the antenna's height, and seconds."""
    track: NDArray[np.int64]
    """[fixes]: places in `names`."""
    lines: NDArray[np.int64]
    names: list[str]
    unit: Literal["metres", "degrees"] | None
    """What the file says of x and y."""


def read_fixes(path: Path, antenna_m: float, in_degrees: bool) -> Fixes:
    """`antenna_m` is the height above the road. `in_degrees` chooses, if a table has both units."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
    if path.suffix.lower() in (".gpx", ".kml", ".nmea"):
        raise InputError(f"{path}: convert it to CSV, with columns time, latitude and longitude")
    is_fcd = path.suffix.lower() in (".xml", ".gz", ".sumo")
    fixes = _Fcd(path, antenna_m).read() if is_fcd else _read_table(path, antenna_m, in_degrees)
    if len(fixes.names) > MAX_TRACKS:
        raise InputError(f"{path} has {len(fixes.names):,} tracks; the limit is {MAX_TRACKS:,}")
    return fixes


def _read_table(path: Path, antenna_m: float, in_degrees: bool) -> Fixes:
    table = Table(path)
    time = table.column(*SECONDS, *MILLISECONDS)
    track, height = table.find(*TRACK), table.find(*HEIGHT)
    keys = [column_key(name) for name in table.names]
    for column, key in enumerate(keys):
        if height is None and re.match("(height|z)_", key):
            raise InputError(
                f"{path}: {table.label(column)}: give the height in metres, as height_m"
            )
    unit: Literal["metres", "degrees"] | None
    if table.find(*LATITUDE) is not None and (in_degrees or table.find(*X) is None):
        place, unit = [table.column(*LONGITUDE), table.column(*LATITUDE)], "degrees"
    else:
        place = [table.column(*X), table.column(*Y)]
        unit = "metres" if keys[place[0]].endswith("_m") else None
    if in_degrees and unit == "metres":
        raise InputError(f"{path} is in metres; for these set scene.origin_m, not scene.origin_deg")

    is_clock = ":" in next(table.blocks([], [time])).texts[0, 0]
    coordinates = place if height is None else [*place, height]
    numbers, texts = (coordinates, [time]) if is_clock else ([*coordinates, time], [])
    if track is not None:
        texts.append(track)
    lines, read, cells = table.read(numbers, texts, limit=MAX_FIXES)
    values = np.full((len(lines), 4), antenna_m)
    values[:, : len(coordinates)] = read[:, : len(coordinates)]
    if not is_clock:
        values[:, 3] = read[:, -1] / (1e3 if keys[time] in MILLISECONDS else 1)
    else:
        values[:, 3] = [_seconds(t, path, n) for t, n in zip(cells[:, 0], lines, strict=True)]
        if CLOCK.fullmatch(cells[0, 0]):
            # A time of day starts again at midnight.
            steps_s = np.diff(values[:, 3], prepend=values[0, 3])
            goes_on = track is None or np.append(True, cells[1:, -1] == cells[:-1, -1])
            values[:, 3] += DAY_S * np.cumsum((steps_s < 3600 - DAY_S) & goes_on)
    if track is None:
        for column in filter(table.opening.alternates, sorted({*range(table.width)} - {*numbers})):
            raise InputError(
                f"{path}: the rows take turns by {table.label(column)}; name it track, or remove "
                "it if they are one track"
            )
        return Fixes(values, np.zeros(len(lines), np.int64), lines, ["0"], unit)
    tracks, names = _tracks_named(table, track, cells[:, -1], lines, values[:, 3])
    return Fixes(values, tracks, lines, names, unit)


def _tracks_named(
    table: Table, column: int, cells: NDArray[Any], lines: NDArray[np.int64], times_s: NDArray[Any]
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's track, and the tracks' names. A misspelt name would cut a piece out of a track."""
    places: dict[str, int] = {}
    tracks = np.array([places.setdefault(name, len(places)) for name in cells])
    _, first_rows, counts = np.unique(tracks, return_index=True, return_counts=True)
    spellings: dict[str, str] = {}
    # A log may end just as a track begins.
    lone = (counts == 1) & (times_s[first_rows] < times_s.max())
    for name, line, is_lone in zip(places, lines[first_rows], lone, strict=True):
        where = f"{table.path}: line {line}, {table.label(column)}"
        usual = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if not name:
            raise InputError(f"{where}: it is empty")
        if usual != name:
            raise InputError(f"{where}: {name!r} is much like {usual!r}; spell it one way")
        if is_lone:
            raise InputError(f"{where}: track {name!r} has only this row; a track needs two times")
    return tracks, list(places)


def _seconds(text: str, path: Path, line: int) -> float:
    """Of a time of day, or of an ISO 8601 date and time, which is UTC unless it says otherwise."""
    if clock := CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{path}: line {line}: {text!r} is not a time; use seconds, 14:05:09.25 or "
            "2026-03-01T14:05:09.25 throughout"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class _Fcd:
    """Each vehicle and each person on foot is a track. Their z is that of the road."""

    def __init__(self, path: Path, antenna_m: float) -> None:
        self._path, self._antenna_m = path, antenna_m
        self._values, self._tracks, self._lines = array("d"), array("q"), array("q")
        self._names: list[str] = []
        self._latest: dict[tuple[str, str], tuple[int, int]] = {}
        """By tag and id: the track, and the last step that it was in."""
        self._step, self._in_degrees = 0, False
        self._time_s: float | None = None
        self._vehicles: set[tuple[float, float]] = set()
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._root
        self._parser.CommentHandler = self._comment
        self._parser.EntityDeclHandler = self._entity

    def read(self) -> Fixes:
        path = self._path
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    if file.tell() > MAX_BYTES:
                        raise InputError(f"{path} unpacks to over {MAX_BYTES >> 20} MiB, the limit")
                    self._parser.Parse(chunk)
                self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise InputError(f"{path} is not XML, or is cut short: {error}") from None
        except (OSError, EOFError, zlib.error, LookupError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        if not self._names:
            raise InputError(f"{path} holds no vehicle and no person")
        values, unit = np.array(self._values).reshape(-1, 4), self._in_degrees
        tracks, lines = np.array(self._tracks), np.array(self._lines)
        return Fixes(values, tracks, lines, self._names, "degrees" if unit else None)

    def _comment(self, text: str) -> None:
        """SUMO writes its options at the top."""
        self._in_degrees |= bool(re.search(r'fcd-output\.geo value="(?i:true|1|yes|on)"', text))

    def _entity(self, *_: object) -> None:
        raise self._error("it declares an entity, which SUMO never does")

    def _root(self, tag: str, _: dict[str, str]) -> None:
        if tag != "fcd-export":
            raise self._error(f"<{tag}> is not <fcd-export>; run SUMO with --fcd-output")
        self._parser.StartElementHandler = self._element

    def _element(self, tag: str, given: dict[str, str]) -> None:
        if tag == "timestep":
            self._step, self._vehicles, text = self._step + 1, set(), given.get("time", "")
            line = self._parser.CurrentLineNumber
            self._time_s = (
                _seconds(text, self._path, line) if ":" in text else self._number(given, "time")
            )
        elif tag in ("vehicle", "person"):
            if self._time_s is None or "id" not in given:
                raise self._error(f"a <{tag}> needs an id, and a <timestep> around it")
            place = self._number(given, "x"), self._number(given, "y")
            if tag == "vehicle":
                self._vehicles.add(place)
            elif place in self._vehicles:  # a passenger, whose track would be the vehicle's again
                return
            road_m = self._number(given, "z") if "z" in given else 0.0
            self._add((tag, given["id"]), (*place, road_m + self._antenna_m, self._time_s))

    def _add(self, key: tuple[str, str], fix: tuple[float, ...]) -> None:
        if len(self._lines) == MAX_FIXES:
            raise self._error(f"the file is over the limit of {MAX_FIXES:,} positions")
        track, last_step = self._latest.get(key, (-1, -1))
        if last_step < self._step - 1:  # it is new, or back from a jump
            track = len(self._names)
            self._names.append(key[1])
        self._latest[key] = track, self._step
        self._values.extend(fix)
        self._tracks.append(track)
        self._lines.append(self._parser.CurrentLineNumber)

    def _number(self, given: dict[str, str], name: str) -> float:
        try:
            return float(given[name])
        except KeyError:
            raise self._error(f"it has no {name}") from None
        except ValueError:
            raise self._error(f"{name}={given[name][:40]!r} is not a number") from None

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._path}: line {self._parser.CurrentLineNumber}: {problem}")

"""The live page's server, and the numbers in its frames. test_live_page.py has the browser."""

import http.client
import re
import socket
import tracemalloc
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from scipy import signal

from beamloop.hil.config import load_config
from beamloop.hil.errors import InputError
from beamloop.hil.traces import layout
from beamloop.hil.traces.events import Event, EventReader
from beamloop.hil.traces.importer import import_powers
from beamloop.hil.traces.reader import Trace
from beamloop.hil.views.live.frames import Frames
from beamloop.hil.views.live.history import History
from beamloop.hil.views.live.launcher import live_page
from beamloop.hil.views.live.plots import plots_of
from beamloop.hil.views.live.signals import spectrum_db
from beamloop.hil.views.stage import AZIMUTHS_DEG, Patterns


def status_of(url, path="/", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_the_history_reads_each_slot_once_in_flat_memory():
    def slots(start, stop):
        records = layout.blank(stop - start, layout.slot_dtype(1))
        records["slot"] = records["time_s"] = np.arange(start, stop)
        records["rounds"], records["genie_rate"] = 1, 2 + records["slot"] % 3
        records["effective_rate"] = records["slot"] / 200_000
        records["served"][records["slot"] >= 12_345] = -1
        return records

    def blocks(start):
        starts.append(start)
        yield slots(start, start + 5_000)

    starts, shape = [], SimpleNamespace(nodes=["a"], served_beams=8, sweep_airtime=0.92)
    manifest = SimpleNamespace(learn_slots=0)
    history = History(
        SimpleNamespace(layout=shape, manifest=manifest, metric_names=(), blocks=blocks)
    )
    tracemalloc.start()
    held = [(history.catch_up(), tracemalloc.get_traced_memory()[0])[1] for _ in range(40)]
    tracemalloc.stop()
    assert max(held[20:]) < 1.2 * max(held[:20])
    assert starts == list(range(0, 200_000, 5_000))
    assert history.down_since_s == [12_345]
    middles, means, _ = history.curves()
    parts = np.split(slots(0, 200_000), range(2560, 200_000, 2560))
    assert middles == pytest.approx([part["slot"].mean() for part in parts])
    shortfalls = [1 - part["effective_rate"].sum() / part["genie_rate"].sum() for part in parts]
    assert means["shortfall"] == pytest.approx(shortfalls, rel=1e-5)
    assert means["sweep"] == pytest.approx(0.08, rel=1e-5)


def test_a_flapping_node_does_not_shorten_the_window_of_the_scores(record, rewrite):
    def flap(slots):
        slots["served"][30::4, 1] = -1

    frame = Frames(Trace(rewrite(record("paper"), flap))).latest([])
    assert frame["scope"].endswith("the last 90 slots")
    assert (frame["learning"]["question"], frame["learning"]["verdict"]) == (
        "Over the whole run",
        "",
    )


def test_an_event_is_read_once_it_is_whole(tmp_path):
    path, events = tmp_path / "events", [Event("fault", text) for text in "ab"]
    text, reader = "".join(event.line() for event in events), EventReader(path)
    path.write_text(text[:-9])
    assert list(reader) == events[:1]
    path.write_text(text)
    assert (list(reader), list(reader)) == (events[1:], [])


def test_beams_in_any_order_are_drawn_by_their_azimuth(record, tmp_path):
    azimuths_deg = np.array([10, -50, 30, -10, 50, -30])
    weights = np.exp(-1j * np.pi * np.outer(np.sin(np.radians(azimuths_deg)), np.arange(8)))
    np.save(tmp_path / "book.npy", weights)
    np.save(tmp_path / "own.npy", weights[::-1])
    book = {"codebook__kind": "weights", "codebook__path": str(tmp_path / "book.npy")}
    book |= {"nodes__1__codebook": str(tmp_path / "own.npy"), "array__element": "isotropic"}
    trace = Trace(record(run__agent="sweep", run__slots=2, array__shape=[8, 1], **book))
    data = Frames(trace).latest([])["data"]
    for node, own_deg in enumerate([azimuths_deg, azimuths_deg[::-1]]):
        x, y = data["gains"]["x"][node], data["gains"]["y"][node]
        assert x == pytest.approx(sorted(own_deg), abs=1)
        assert x[np.argmax(y)] == pytest.approx(own_deg[trace.slots(-1)["best"][0, node]], abs=1)


def test_beams_that_are_only_numbers_have_no_azimuth_or_pattern(record):
    frames = Frames(Trace(record(run__slots=2, codebook__kind="indices", codebook__beams=9)))
    data = frames.latest([])["data"]
    assert data["gains"]["x"][0] == list(range(9))
    assert list(plots_of(frames, ["gains", "patterns"])) == ["gains"]


def test_a_run_does_not_wait_for_a_stalled_browser(spawn, tmp_path):
    run = spawn("run", "paper", "--agent", "tracker", "--transport", "direct", "--slots", 200,
                "--live", "--out", "run")  # fmt: skip
    address = urlsplit(re.search(r"http://\S+", run.stderr.readline())[0])
    (server,) = psutil.Process(run.pid).children()
    with socket.create_connection((address.hostname, address.port)) as stalled:
        stalled.sendall(b"GET /bokeh.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n")
        run.communicate()
    assert run.returncode == 0
    assert len(Trace(tmp_path / "run")) == 200
    assert not server.is_running()


def test_the_server_answers_its_own_page_only(tmp_path):
    others = psutil.Process().children()
    with live_page(tmp_path / "run") as (url, _):
        assert urlsplit(url).hostname == "127.0.0.1"
        assert status_of(url) == status_of(url, Host="localhost:8000") == 200
        (server,) = set(psutil.Process().children()) - set(others)
        assert server.nice() == min(psutil.Process().nice() + 10, 19)
        for host in ("site.invalid", "localhost.site.invalid", "127.0.0.1.site.invalid"):
            assert status_of(url, Host=host) == status_of(url, "/frames", Host=host) == 404
        assert status_of(url, "/live.py") == status_of(url, "/../errors.py") == 404
        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
        assert status_of(url, "/frames", Origin="http://site.invalid", **upgrade) == 403
    assert not (tmp_path / "run").exists()


def test_an_import_has_no_live_page(tmp_path):
    np.save(tmp_path / "powers.npy", np.arange(1.0, 33).reshape(4, 8))
    import_powers(tmp_path / "powers.npy", tmp_path / "run", unit="linear")
    with pytest.raises(InputError, match="beamloop report"):
        Frames(Trace(tmp_path / "run"))


def test_bad_input(beamloop, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "not a run folder" in beamloop("live", ".", status=2).stderr
    refused = beamloop("run", "paper", "--live", "--realtime", "--transport=direct", status=2)
    assert refused.stderr.startswith("error: ")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = beamloop("live", "run", "--port", port, status=2)
    assert f"cannot listen on port {port}" in done.stderr


def test_drawn_beams_point_at_the_mobile(record):
    open_street = {"scene__parked_blockers": 0, "scene__moving_blockers": 0, "scene__max_paths": 1}
    trace = Trace(
        record(run__agent="sweep", run__slots=3, scene__extent_m=[-36, -20], **open_street)
    )
    data = Frames(trace).latest(None)["data"]
    mobile = complex(data["mobile"]["x"][0], data["mobile"]["y"][0])
    site = complex(*trace.config.nodes[1].position_m[:2])
    lobe = np.array(data["lobes"]["x"][1]) + 1j * np.array(data["lobes"]["y"][1]) - site
    tip = lobe[np.abs(lobe).argmax()]
    assert abs(np.angle(tip / (mobile - site), deg=True)) < 4


def test_clipping_is_shown(record):
    run = record(
        "phaser", receiver__auto_gain=False, receiver__gain_db=62, link__transmit_power_dbm=40
    )
    frame = Frames(Trace(run)).latest(None)
    peak = frame["columns"].index("Peak (%)")
    assert {(node["state"], node["cells"][peak]) for node in frame["nodes"]} == {
        ("clipping", "100")
    }


def test_a_pattern_is_that_of_a_uniform_array():
    patterns = Patterns(load_config("street", {"array.element": "isotropic"}))
    gain_db = patterns.gain_db(0, 4 * 32 + 24)  # level, and a quarter of a turn per element
    assert gain_db.max() == pytest.approx(10 * np.log10(256), abs=0.01)
    assert AZIMUTHS_DEG[gain_db.argmax()] == pytest.approx(30)


def test_the_spectrum_agrees_with_scipy():
    samples = np.random.default_rng(0).normal(size=(2, 256, 2))
    options = {"return_onesided": False, "scaling": "spectrum", "detrend": False}
    _, power = signal.welch(samples[..., 0] + 1j * samples[..., 1], nperseg=64, **options)
    assert spectrum_db(samples, 64) == pytest.approx(10 * np.log10(np.fft.fftshift(power, axes=1)))

"""Only progress of the slot loop keeps the mobile on the air, and its radio counts the time."""

import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import adi
import numpy as np
import pytest

from beamloop.hil.config import load_config
from beamloop.hil.devices.kits import open_transmitter
from beamloop.hil.environments.single import BeamEnv
from beamloop.hil.errors import DeviceError
from beamloop.sim.emulator.adi.boards import SendingBoard
from benchmarks.lease_faults import LEASE_S, episode

PLUTO = {"mobile__driver": "pluto", "mobile__lo_hz": 8e9}


def with_gateware(bench, gateware):
    station = bench.emulator.stations["mobile"]
    design, *rest = station.power_up.args
    station.board = partial(SendingBoard, replace(design, gateware=gateware), *rest)()


@pytest.mark.parametrize("seed", [0, 3])
def test_no_fault_keeps_the_mobile_on_the_air_past_its_lease(seed):
    for faults, on_air_s in episode("phaser", seed):
        assert on_air_s < LEASE_S + 0.3, faults  # a renewal may wait for a loaded emulator


@pytest.mark.parametrize("gateware", ["dma-sync", "unpacker-reset"])
@pytest.mark.parametrize("settings", [{}, PLUTO])
def test_the_pluto_itself_ends_the_pilot(lab, mocker, gateware, settings):
    clock = mocker.patch("beamloop.sim.emulator.adi.tdd.time").monotonic
    clock.side_effect = time.monotonic
    bench = lab(sender=True, mobile__armed=True, mobile__controller_timeout_s=4, **settings)
    with_gateware(bench, gateware)
    transmitter, began_s = open_transmitter(bench.config), time.monotonic() + 1000

    def on_air_at(time_s):
        clock.side_effect = lambda: began_s + time_s
        return bench.order("mobile")["on_air"]

    transmitter.prepare()
    assert not on_air_at(0)
    transmitter.key(4)
    assert on_air_at(1.9)
    assert transmitter.renew(4)
    assert on_air_at(3.8)
    assert transmitter.renew(1)  # too short for another frame
    assert not on_air_at(3.95)
    assert not on_air_at(1e6)
    assert transmitter.renew(4)
    assert on_air_at(1e6 + 1)
    transmitter.mute()


def test_a_pluto_that_could_not_stop_itself_is_not_keyed(lab, beamloop):
    bench = lab(sender=True, mobile__armed=True)
    with_gateware(bench, "no-tdd")
    transmitter = open_transmitter(bench.config)
    for step in transmitter.reach, transmitter.prepare:
        with pytest.raises(DeviceError, match=r"no TDD engine.*firmware 0\.39"):
            step()
    assert "no TDD engine" in beamloop("run", bench.file(), "--agent=random", status=1).stderr
    status = bench.order("mobile")
    assert (status["muted"], status["lo_starts"]) == (True, 0)


@pytest.mark.parametrize("transport", ["direct", "zmq"])
def test_a_script_that_pauses_is_silent_meanwhile_and_misses_no_pilot(lab, transport):
    bench = lab(sender=True, mobile__controller_timeout_s=2, run__transport=transport)
    seen = []
    for config in bench.changed(mobile__armed=True), bench.simulated:
        with BeamEnv(config=load_config(config, {"run.seed": 0})) as env:
            env.reset(seed=0)
            if config.mobile.armed:
                bench.until("mobile", muted=True)
            env.action_space.seed(0)
            seen.append(env.step(env.action_space.sample())[1])
    assert np.array_equal(*seen)


@pytest.mark.parametrize(
    ("settings", "bursts_hz"),
    [({}, [2_200_000_000]), (PLUTO, []), (PLUTO | {"mobile__max_gain_db": 0}, [2_250_000_000])],
)
def test_a_mobile_is_calibrated_once_in_band_and_never_above_its_cap(lab, settings, bursts_hz):
    bench = lab(sender=True, mobile__armed=True, **settings)
    transmitter = open_transmitter(bench.config)
    for _ in range(2):
        transmitter.prepare()
        assert bench.order("mobile")["muted"]
        transmitter.key(60)
        assert not bench.order("mobile")["muted"]
        transmitter.mute()
    status = bench.order("mobile")
    assert (status["muted"], status["bursts_hz"]) == (True, bursts_hz)


def test_no_connect_of_a_node_emits_though_a_plain_script_does(lab):
    bench = lab()
    front_end = bench.open()
    front_end.close()
    assert not bench.order()["lo_on"]
    front_end.serve(1)
    status = bench.order()
    assert (status["muted"], status["bursts_hz"], status["lo_starts"]) == (True, [], 0)
    front_end.close()
    bench.order(powered=False)
    bench.order(powered=True)
    adi.ad9361(bench.config.nodes[0].board.receiver_uri).rx_rf_bandwidth = 5_000_000
    assert bench.order()["bursts_hz"] == [2_450_000_000]


def test_doctor_sends_nothing_while_it_waits_for_someone_to_place_the_source(lab):
    bench = lab(sender=True, mobile__controller_timeout_s=2)
    line = [sys.executable, "-P", "-m", "beamloop", "doctor", "--arm"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*line, bench.file(run__backend="hardware")], text=True, **pipes
    ) as doctor:
        assert "Stand the source" in doctor.stderr.readline()
        bench.until("mobile", muted=True)
        shown = doctor.communicate("\n")[0]
    assert "ok    bs0      spectrum sense" in shown
    assert bench.order("mobile")["muted"]

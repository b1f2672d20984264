"""Seeded, untidy input files of any size. Each function writes its own into the working folder."""

import gzip
from pathlib import Path

import numpy as np
import scipy.io

from beamloop import load_config, run
from beamloop.hil.config import dump_config

IMPORTED_BEAMS = 64
TRACK_POINTS = 100


def config(settings, preset="street", slots=200):
    usual = {"run.agent": "tracker", "run.slots": slots, "run.transport": "direct"}
    Path("c.toml").write_text(dump_config(load_config(preset, usual | settings)))


def table(name, header, columns, form="%.6g"):
    rows = np.column_stack([part.ravel() for part in np.broadcast_arrays(*columns)])
    np.savetxt(name, rows, form, ",", header=header, comments="")


def _responses(sines):
    """[..., 256] of the street's array, towards `sines` [..., 2]."""
    return np.exp(1j * np.pi * sines @ np.divmod(np.arange(256), 32)[::-1])


def _weights(beams):
    """Tapered, and steered anywhere."""
    draw = np.random.default_rng(0)
    sines = draw.uniform((-0.9, -0.6), (0.9, 0.1), (beams, 2))
    return _responses(-sines) * draw.uniform(0.5, 1, (beams, 256)) / 16


def weights_array(beams):
    np.save("book.npy", _weights(beams))
    config({"codebook": {"kind": "weights", "path": "book.npy"}})


def weights_table(beams):
    weights = _weights(beams)
    table(
        "book.csv", "beam,element,re,im", [*np.indices(weights.shape), weights.real, weights.imag]
    )
    config({"codebook": {"kind": "weights", "path": "book.csv"}})


def _patterns(beams):
    azimuth_deg, elevation_deg = np.arange(-90, 91, 1.5), np.arange(-45, 16, 5)[:, None]
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    sines = np.stack([np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], axis=-1)
    gain_db = 10 * np.log10(np.abs(_responses(sines) @ _weights(beams).T) ** 2 + 1e-3)
    return azimuth_deg, elevation_deg, np.moveaxis(gain_db, -1, 0)


def patterns_array(beams):
    across, up, gain_db = _patterns(beams)
    np.savez("book.npz", azimuth_deg=across, elevation_deg=up[:, 0], gain_db=gain_db)
    config({"codebook": {"kind": "patterns", "path": "book.npz"}})


def patterns_table(beams):
    numbers = np.arange(beams)[:, None, None]
    table("book.csv", "beam,azimuth_deg,elevation_deg,gain_db", [numbers, *_patterns(beams)])
    config({"codebook": {"kind": "patterns", "path": "book.csv"}})


def walls(count, people=0):
    """Partitions that stand anyhow in a hall, which lets most of them see each other."""
    draw = np.random.default_rng(0)
    starts_m = draw.uniform((-95, -11), (95, 11), (count, 1, 2))
    ends_m = np.hstack([starts_m, starts_m + draw.uniform(-4, 4, starts_m.shape)])
    walks_m = draw.uniform((-95, -11), (95, 11), (people, 2, 2))
    scene = {
        "scene.walls": [{"points_m": ends, "material": "glass"} for ends in ends_m.tolist()],
        "scene.blockers": [{"kind": "person", "route_m": walk} for walk in walks_m.tolist()],
        "scene.routes": [[[-90, -2], [90, 2]]],
        "scene.ceiling_m": 8,
    }
    config(scene, slots=500)


def blockers(people):
    walls(10, people)


def _drives_m(tracks):
    """x and y [tracks, TRACK_POINTS], a second apart."""
    draw = np.random.default_rng(0)
    x_m = draw.uniform(0.5, 1.5, (tracks, TRACK_POINTS)).cumsum(axis=1) - 60
    return x_m, draw.uniform(-5, 5, (tracks, 1)) + draw.normal(0, 0.1, x_m.shape)


def tracks_table(tracks):
    x_m, y_m = _drives_m(tracks)
    times_s, numbers = np.indices(x_m.T.shape)
    table("tracks.csv", "time,id,x,y", [times_s, numbers, x_m.T, y_m.T])
    config({"scene.trajectories": "tracks.csv"})


def tracks_sumo(tracks):
    with gzip.open("fcd.xml.gz", "wt", compresslevel=1) as file:
        file.write("<fcd-export>\n")
        for time_s, places_m in enumerate(np.transpose(_drives_m(tracks))):
            file.write(f'<timestep time="{time_s}">\n')
            for number, (x_m, y_m) in enumerate(places_m.tolist()):
                file.write(f'<vehicle id="v{number}" x="{x_m:.2f}" y="{y_m:.2f}" speed="1"/>\n')
            file.write("</timestep>\n")
        file.write("</fcd-export>\n")
    config({"scene.trajectories": "fcd.xml.gz"})


def _sweeps(count):
    """Powers in dBm with a lobe that crosses the beams in each pass; passes; degrees."""
    passes, step = np.divmod(np.arange(count), 200)
    lobe = np.exp(-((np.arange(IMPORTED_BEAMS) - step[:, None] / 3.2) ** 2) / 8)
    power_dbm = 30 * lobe + np.random.default_rng(0).normal(-80, 1, lobe.shape)
    return power_dbm, passes, np.column_stack([48.15 + step * 1e-6, 11.56 + step * 3e-6])


def sweeps_npy(count):
    for name, values in zip(("power", "pass", "position"), _sweeps(count), strict=True):
        np.save(name, values)


def sweeps_npz(count):
    np.savez_compressed("s.npz", power=_sweeps(count)[0])


def sweeps_matlab(count):
    scipy.io.savemat("s.mat", {"power": _sweeps(count)[0]})


def sweeps_wide(count):
    power_dbm, passes, places_deg = _sweeps(count)
    names = ",".join(f"beam_{beam}" for beam in range(IMPORTED_BEAMS))
    columns = [passes, *places_deg.T, *power_dbm.round(2).T]
    table("s.csv", f"pass,latitude,longitude,{names}", columns, "%.9g")


def sweeps_long(count):
    """Two nodes, sorted by beam, which is the hardest order."""
    power_dbm = _sweeps(count)[0].T.reshape(2, -1, count).swapaxes(0, 1)
    table("s.csv", "beam,node,sweep,rssi_dbm", [*np.indices(power_dbm.shape), power_dbm])


def sweeps_deepsense(count):
    Path("unit1").mkdir()
    with Path("s.csv").open("w") as index:
        index.write("index,unit1_pwr_60ghz,unit2_loc,seq_index\n")
        for n, (power_dbm, number, place_deg) in enumerate(zip(*_sweeps(count), strict=True)):
            Path(f"unit1/p{n}.txt").write_text("\n".join(map(str, 1e4 * 10 ** (power_dbm / 10))))
            Path(f"unit1/l{n}.txt").write_text("\n".join(map(str, place_deg)))
            index.write(f"{n + 1},./unit1/p{n}.txt,./unit1/l{n}.txt,{number}\n")


def recorded(slots):
    config({"run.agent": "random"}, "paper", slots)
    run(load_config("c.toml"), Path("run"))


def swept(slots):
    config({"run.agent": "sweep"}, "paper", slots)
    run(load_config("c.toml"), Path("run"))


def agent_slots(agent, slots):
    config({"run.agent": agent}, slots=slots)


def agent_beams(agent, beams):
    config({"run.agent": agent, "array.shape": [beams // 4, 4]}, slots=1000)


def agent_nodes(agent, nodes):
    sites = [
        {"name": f"n{n}", "position_m": [x_m, 12 * (-1) ** n, 6], "facing_deg": -90 * (-1) ** n}
        for n, x_m in enumerate(np.linspace(-90, 90, nodes).tolist())
    ]
    config({"run.agent": agent, "nodes": sites}, slots=1000)

import tarfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sigmf
from scipy.io import loadmat

from beamloop import Trace, World, build_codebook, export, load_config, run
from beamloop.hil.errors import InputError
from beamloop.hil.traces import reader
from beamloop.hil.traces.export import matlab
from beamloop.hil.traces.files import Damage
from beamloop.hil.traces.importer import import_powers

TABLES = "slots", "links", "captures"
NAMES = "007", "east-1", "bs2", "1e5"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "run"
    settings = {"run.agent": "tracker", "run.slots": 30, "run.transport": "direct"}
    names = {f"nodes.{node}.name": name for node, name in enumerate(NAMES)}
    run(load_config("street", {**settings, **names, "side.position_error_m": 1}), folder)
    return Trace(folder)


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_SLOTS", 7)


def test_tables_hold_the_records_with_times_places_and_directions(trace):
    slots, links, captures = (pd.DataFrame(trace.table(name)) for name in TABLES)
    records, heard = trace.slots(), trace.captures(slice(None))
    np.testing.assert_array_equal(slots["rate"], records["rate"])
    np.testing.assert_allclose(slots["elapsed_s"], np.arange(30) * trace.config.slot_s)
    true_m = World(trace.config).drive.positions_m(np.arange(30))
    np.testing.assert_array_equal(slots[["x_m", "y_m"]], true_m)
    np.testing.assert_array_equal(slots[["fix_x_m", "fix_y_m"]], records["position_m"])
    served = links.pivot(index="slot", columns="node", values="served")[list(NAMES)]
    np.testing.assert_array_equal(served, records["served"])
    azimuths = build_codebook(trace.config).directions_deg[:, 0]
    np.testing.assert_array_equal(links["best_azimuth_deg"], azimuths[records["best"].ravel()])
    np.testing.assert_array_equal(captures["azimuth_deg"], azimuths[heard["beam"]])
    np.testing.assert_allclose(10 ** (captures["snr_db"] / 10), heard["snr"], 1e-5)
    assert captures["node"].tolist() == [NAMES[node] for node in heard["node"]]
    np.testing.assert_array_equal(captures["x_m"], true_m[heard["slot"], 0])
    assert [pl.DataFrame(trace.table(name)).height for name in TABLES] == [30, 120, len(heard)]


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_pandas_reads_the_same_values(trace, tmp_path, name, suffix):
    export(trace.folder, path := tmp_path / f"out{suffix}", [name])
    read = pd.read_csv(path) if suffix == ".csv" else pd.read_parquet(path)
    table = trace.table(name)
    assert list(read) == list(table)
    for key, column in table.items():
        np.testing.assert_array_equal(read[key].to_numpy(column.dtype), column, key)


def test_real_columns_look_real_from_their_first_row(trace, tmp_path):
    export(trace.folder, tmp_path / "out.csv")
    read = pl.read_csv(tmp_path / "out.csv", infer_schema_length=1)
    reals = [key for key, column in trace.table("slots").items() if column.dtype.kind == "f"]
    assert [key for key, kind in read.schema.items() if kind.is_float()] == reals


def test_a_run_of_format_1_has_tables():
    stored = Trace(Path(__file__).parents[1] / "stored/0.1.0/dqn")
    captures = stored.table("captures")
    np.testing.assert_allclose(captures["elapsed_s"], captures["slot"] * stored.layout.slot_s)
    assert np.isnan(stored.table("links")["x_m"]).all()


def test_scipy_reads_the_same_values(trace, tmp_path):
    export(trace.folder, tmp_path / "out.mat")
    read = loadmat(tmp_path / "out.mat", simplify_cells=True)
    for name in TABLES:
        table = trace.table(name)
        assert list(read[name]) == list(table)
        for key, column in table.items():
            values = np.char.strip(read[name][key]) if key == "node" else read[name][key]
            np.testing.assert_array_equal(values, column, key)


def test_sigmf_reads_each_nodes_timed_and_labelled_captures(trace, tmp_path):
    export(trace.folder, tmp_path / "out.sigmf")
    with tarfile.open(tmp_path / "out.sigmf") as archive:
        archive.extractall(tmp_path, filter="data")
    collection = sigmf.fromfile(tmp_path / "out/out.sigmf-collection")
    assert collection.get_stream_names() == list(NAMES)
    recordings = [(0, sigmf.fromfile(tmp_path / "out.sigmf"))]
    recordings += [(node, collection.get_SigMFFile(name)) for node, name in enumerate(NAMES)]
    captures, began = trace.captures(slice(None)), datetime.fromisoformat(trace.manifest.created)
    for node, recording in recordings:
        own = captures[captures["node"] == node]
        samples = trace.samples(own).astype(np.float32).view(np.complex64)[..., 0] / 2**15
        np.testing.assert_array_equal(recording.read_samples(), samples.ravel())
        np.testing.assert_array_equal(recording.read_samples_in_capture(5), samples[5])
        labels = [annotation["core:label"] for annotation in recording.get_annotations()]
        assert labels == [f"slot {slot} beam {beam}" for slot, beam in own[["slot", "beam"]]]
        times = [datetime.fromisoformat(c["core:datetime"]) for c in recording.get_captures()]
        elapsed_s = [(time - began).total_seconds() for time in times]
        np.testing.assert_allclose(elapsed_s, own["time_s"], atol=2e-6)


def test_refusals_leave_nothing_behind(trace, tmp_path, monkeypatch):
    np.save(tmp_path / "powers.npy", np.random.default_rng(0).random((20, 4)))
    import_powers(tmp_path / "powers.npy", imported := tmp_path / "imported")
    (out := tmp_path / "out").mkdir()
    (out / "mine.csv").write_text("mine")
    monkeypatch.setattr(matlab, "MAX_VARIABLE_BYTES", 20_000)
    for folder, name, tables, message in [
        (trace.folder, "mine.csv", [], "never overwritten"),
        (trace.folder, "a.xlsx", [], "use .csv"),
        (trace.folder, "a.csv", ["slots", "links"], "holds one table"),
        (trace.folder, "a.csv", ["beams"], "no table 'beams'"),
        (trace.folder, "a.mat", [], "a MATLAB variable holds"),
        (imported, "a.sigmf", [], "no samples"),
    ]:
        with pytest.raises(InputError, match=message):
            export(folder, out / name, tables)
    with (imported / "slots.bin").open("r+b") as file:
        file.seek(-30, 2)
        file.write(b"damage")
    with pytest.raises(Damage, match="slot 19"):
        export(imported, out / "a.csv")
    assert {path.name: path.read_text() for path in out.iterdir()} == {"mine.csv": "mine"}

"""The live page in Chromium. Most tests put one run after another in a single watched folder."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from signal import SIGCONT, SIGINT, SIGSTOP
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from beamloop import Trace, load_config, run
from beamloop.agents.baselines import Random
from beamloop.hil.runs.ending import scores_of
from beamloop.hil.traces.events import Event
from beamloop.hil.traces.manifest import Manifest
from beamloop.hil.traces.writer import TraceWriter
from benchmarks.watching import free_endpoint
from tests.conftest import command_line

MARKUP = "<img src=x onerror=alert(1)>"
SCREENS = ({"width": 390, "height": 760}, {"width": 1280, "height": 720})
SMALL = {"run.transport": "direct", "run.agent": f"{__name__}:Learner", "run.slots": 800}
PLOT = "Bokeh.documents.find(plot => plot.get_model_by_name('{}'))"
GATED = """
import pathlib, time
from beamloop.agents.baselines import Random

class Gated(Random):
    def start(self):
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
        return super().start()
"""

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


class Learner(Random):
    learns, updates = True, 0

    def learn(self, reward):
        self.updates += 1
        return {"loss": 1 / self.updates, "steps": self.updates}


class Broken(Random):
    def decide(self, measurement):
        return super().decide(measurement) if measurement.slot < 20 else 1 / 0


class Wall:
    """`beamloop live` on a folder, and a page that stays open."""

    def __init__(self, folder, browser):
        self.folder, self.port, self.errors = folder, 0, []
        self.serve()
        self.page = browser.new_page(viewport=SCREENS[1])
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(f"http://127.0.0.1:{self.port}/")

    def serve(self):
        command = command_line(["live", self.folder, "--port", self.port])
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.port = urlsplit(self.server.stdout.readline().split()[-1]).port

    def end(self):
        self.server.send_signal(SIGINT)
        self.server.communicate()
        assert self.server.returncode == 0

    def shows(self, state, words=""):
        banner = re.compile(rf"^\s*{state} .*{re.escape(words)}", re.DOTALL)
        expect(self.page.locator("#banner")).to_have_text(banner)

    def clear(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.shows("waiting", str(self.folder))

    @contextmanager
    def playing(self, source, **overrides):
        """Yields a writer, and a function that appends slots of `source` with fields changed."""
        config = load_config(source.config, overrides).model_dump(mode="json", exclude_none=True)
        fresh = {"config": config, "created": Manifest(layout=source.layout).created}
        ahead_s = time.time() + 600  # so that a slow machine does not look like a stuck run

        def append(count, down=(), **fields):
            which = slice(writer.slots, writer.slots + count)
            records, captures = source.slots(which), source.captures(which)
            records["time_s"] = ahead_s + records["slot"]
            records["served"][:, list(down)] = -1
            for name, value in fields.items():
                records[name] = value
            captures = captures[~np.isin(captures["node"], down)]
            nodes = range(len(source.layout.nodes))
            samples = [source.samples(captures[captures["node"] == node]) for node in nodes]
            writer.append(records, captures, samples)
            return time.strftime("%H:%M:%S", time.localtime(records["time_s"][0]))

        self.clear()
        with TraceWriter(self.folder) as writer:
            writer.begin(source.manifest.model_copy(update=fresh))
            shutil.copy(source.folder / "metrics.json", self.folder)
            yield writer, append

    def until(self, source, condition):
        """`condition` may use `data`, the source's columns, and `plot`."""
        self.page.wait_for_function(
            f"""() => {{ const own = window.Bokeh && {PLOT.format(source)}; if (!own) return false;
            const data = own.get_model_by_name('{source}').data, plot = own.roots()[0];
            return {condition}; }}""",
            polling=100,
        )

    def data(self, source):
        self.until(source, "data.y.length")
        return self.page.evaluate(f"{PLOT.format(source)}.get_model_by_name('{source}').data")

    def x_range(self, source):
        ends = f"(({{start, end}}) => [start, end])({PLOT.format(source)}.roots()[0].x_range)"
        return self.page.evaluate(ends)

    def on_first_screen(self, *selectors):
        for screen in SCREENS:
            self.page.set_viewport_size(screen)
            self.page.evaluate("scrollTo(0, 0)")
            for selector in selectors:
                expect(self.page.locator(selector)).to_be_in_viewport(ratio=0.99)
            self.page.wait_for_function("() => document.body.scrollWidth <= innerWidth")
            self.page.wait_for_function("() => nodes.scrollWidth <= nodes.parentNode.clientWidth")

    def tile(self, title):
        return self.page.locator("#tiles div", has_text=title).locator("dd")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "run"
    run(load_config("street", SMALL), folder)
    return Trace(folder)


@pytest.fixture(scope="module")
def wall(tmp_path_factory, browser):
    wall = Wall(tmp_path_factory.mktemp("wall") / "watched", browser)
    yield wall
    wall.page.close()
    wall.end()
    assert not wall.errors


def test_boards_go_down_and_come_back(wall, source):
    with wall.playing(source) as (writer, append):
        append(200)
        wall.shows("running")
        writer.log(Event("readmitted", "bs1 is back", 190, "bs1"))
        writer.log(Event("fault", MARKUP, 200, "bs1"))
        first = append(10, down=[1])
        wall.shows("degraded", first)
        expect(wall.page.locator("#events li")).to_have_text([re.compile(r"slot 200: <img src")])
        # The agent rests it, and is late.
        append(5, down=[1], commanded=-1, silent_rounds=[0, 1, 0, 0])
        append(5, down=[1], commanded=-1, rounds=0, loop_us=np.nan, missed=True)
        wall.shows("degraded", "5 of the last 20 slots ended before their decision")
        rest = append(5, down=range(4), effective_rate=0)
        wall.shows("degraded", "Nodes down: 4 of 4. Nothing is being served.")
        outages = [f"bs1: down since .*{first}", f"bs0, bs2, bs3: down since .*{rest}"]
        expect(wall.page.locator("#outages li")).to_have_text(list(map(re.compile, outages)))
        expect(wall.tile("Effective rate")).to_have_text(re.compile(r"^0\.00whole run"))
        wall.data("metric-steps")
        wall.on_first_screen("#banner", "#learning", "[id='metric-training loss']", "#metric-steps")
        append(10)
        wall.shows("running")
        expect(wall.page.locator("#outages li")).to_have_count(0)
        expect(wall.page.locator("#events")).to_contain_text("bs1 is back")


def test_learning_over_the_whole_run_and_plots_that_answer(wall, source):
    page, slots = wall.page, source.slots().reshape(-1, 10)
    with wall.playing(source) as (_, append):
        append(799)
        append(1)
        wall.until("learning", "data.x.at(-1)?.at(-1) === 794.5")
        curves = wall.data("learning")
        assert curves["name"] == ["best fixed beams", "ideal sweep", "agent"]
        for line, rate in ((0, "fixed_rate"), (2, "effective_rate")):
            percent = 100 * (1 - slots[rate].sum(axis=1) / slots["genie_rate"].sum(axis=1))
            assert curves["y"][line] == pytest.approx(percent.clip(0.01), abs=1e-3)
        assert wall.data("metric-steps")["y"][0][:2] == [5.5, 15.5]
        loss = wall.data("metric-training loss")["y"][0]
        assert loss == pytest.approx((1 / np.arange(1, 801)).reshape(-1, 10).mean(axis=1))
        assert wall.x_range("patterns") == wall.x_range("gains") == [90, -90]

        page.hover("#learning")
        tooltip = page.locator(".bk-tooltip-content", has_text="agent").first
        value, slot = re.search(r"agent: (\S+) at (\S+)", tooltip.inner_text()).groups()
        assert float(value) == pytest.approx(percent[int(float(slot)) // 10], rel=1e-3)
        page.keyboard.down("Control")
        page.mouse.wheel(0, -300)
        page.keyboard.up("Control")
        wall.until("learning", "plot.x_range.end - plot.x_range.start < 700")
        start, _ = wall.x_range("learning")
        box = page.locator("#learning").bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 100, box["y"] + 100, steps=3)
        page.mouse.up()
        wall.until("learning", f"plot.x_range.start > {start} + 20")
        page.locator("#learning .bk-tool-icon-reset").click()
        wall.until("learning", "plot.x_range.start < 5 && plot.x_range.end > 790")


def test_a_frozen_hardware_run_that_is_stuck_stopped_and_resumed(wall, source):
    settings = {"run.backend": "hardware", "hardware.driver": "own:Radio", "run.frozen": True}
    with wall.playing(source, **settings) as (
        writer,
        append,
    ):
        append(700, genie_rate=np.nan, fixed_rate=np.nan, time_s=time.time())
        wall.shows("out of touch", "No new slot since")
        expect(wall.page.locator("#verdict")).to_contain_text("frozen")
        assert wall.data("learning")["name"] == ["its first fifth", "agent"]
        assert not wall.page.is_visible("#street")
        writer.log(Event("interrupted", "stopped on request"))
        writer.finish(scores_of(Trace(wall.folder)))
    wall.shows("stopped", f"beamloop report {wall.folder}")
    rate = source.slots(slice(700))["effective_rate"].mean()
    expect(wall.tile("Effective rate")).to_have_text(f"{rate:.2f}")
    expect(wall.page.locator("#scope")).to_have_text("Final scores, over 700 slots")
    with TraceWriter(wall.folder) as writer:
        writer.go_on(Trace(wall.folder))
        writer.log(Event("resumed", "going on"))
        writer.finish(scores_of(Trace(wall.folder)))
    wall.shows("finished")


def test_the_server_stalls_and_restarts(wall, source):
    with wall.playing(source) as (_, append):
        append(10)
        wall.shows("running")
        wall.server.send_signal(SIGSTOP)
        try:
            wall.shows("out of touch", "Nothing from the server since")
        finally:
            wall.server.send_signal(SIGCONT)
        wall.shows("running")
        wall.end()
        wall.shows("out of touch")
        append(10)
        wall.serve()
        wall.shows("running")
        wall.until("learning", "data.x.at(-1)?.length === 2")
        expect(wall.page.locator("#nodes tr")).to_have_count(5)


def test_a_failed_run_of_twenty_nodes_takes_over_the_folder(wall, source, tmp_path):
    page, names = wall.page, [f"n{n}" for n in range(20)]
    nodes = [{"name": f"n{n}", "position_m": [4 * n - 58, -9, 6]} for n in range(20)]
    settings = SMALL | {"nodes": nodes, "run.agent": f"{__name__}:Broken"}
    with pytest.raises(ZeroDivisionError):
        run(load_config("street", settings), tmp_path / "other")
    with wall.playing(source) as (_, append):
        append(10)
        expect(page.get_by_label("bs0")).to_be_checked()
    wall.folder.rename(tmp_path / "old")
    (tmp_path / "other").rename(wall.folder)
    wall.shows("failed", "ZeroDivisionError")
    expect(page.locator("#title")).to_contain_text("Broken")
    expect(page.locator("#ticks label")).to_have_text(names)
    assert wall.data("lobes")["name"] == wall.data("gains")["name"] == names
    assert len(set(wall.data("gains")["colour"])) == 20
    page.get_by_label("n17").uncheck()
    wall.until("spectra", "data.name.length === 19")
    page.reload()
    expect(page.get_by_label("n17")).not_to_be_checked()
    assert wall.data("patterns")["name"] == [name for name in names if name != "n17"]


def url_from(process):
    return next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))


def test_a_controller_names_the_nodes_that_it_waits_for(spawn, visit):
    settings = "--set", f"loop.endpoint={free_endpoint()}", "--set", "loop.join_timeout_s=600"
    controller = spawn("controller", "paper", "--agent", "random", "--live", *settings)
    page = visit(url_from(controller))
    expect(page.locator("#detail")).to_contain_text("for bs0, bs1, bs2, bs3 to join")
    spawn("node", "paper", "--name", "bs1", *settings)
    expect(page.locator("#detail")).to_contain_text("for bs0, bs2, bs3 to join")
    controller.send_signal(SIGINT)
    controller.communicate()
    expect(page.locator("#state")).to_have_text("stopped")


def test_the_scores_and_the_report_outlast_the_run_and_its_server(spawn, visit, tmp_path):
    (tmp_path / "gated.py").write_text(GATED)
    options = "--agent", "gated:Gated", "--transport", "direct", "--slots", 30
    process = spawn("run", "paper", *options, "--live", "--report", "--out", "run")
    page = visit(url_from(process))
    expect(page.locator("#detail")).to_have_text("Waiting for the run to start.")
    (tmp_path / "go").touch()
    process.communicate()
    assert process.returncode == 0
    with page.expect_popup() as opened:
        page.get_by_text("Open the report").click()
    expect(page.locator("#state")).to_have_text("finished")
    shortfall = f"{100 * Trace(tmp_path / 'run').summary['shortfall']:.2f}"
    expect(page.locator("#tiles dd").first).to_have_text(shortfall)
    expect(opened.value.locator(".answers")).to_contain_text(f"{shortfall}%")
    opened.value.wait_for_function("() => document.images[0].naturalWidth > 0")

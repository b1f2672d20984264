"""Commands that run the control loop."""

import shlex
import threading
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import BeamloopError, InputError
from ..launch.children import is_child, stop_on_signals
from ..launch.signals import briefly, call_it_a_success, if_stuck
from .options import (
    AgentName,
    Arm,
    Assignments,
    Backend,
    ConfigName,
    Endpoint,
    Keys,
    Reported,
    Seed,
    configured,
)

if TYPE_CHECKING:
    from ..config import Config
    from ..traces.events import Report

app = typer.Typer()

Out = Annotated[Path | None, typer.Option(help="The run folder; by default a new one in runs/.")]
Policy = Annotated[Path | None, typer.Option(help="Start from this policy file.")]
Frozen = Annotated[bool, typer.Option("--frozen", help="Neither explore nor learn.")]
Slots = Annotated[int | None, typer.Option(help="How many slots to run.")]
Realtime = Annotated[bool, typer.Option("--realtime", help="Pace slots by the wall clock.")]
Live = Annotated[bool, typer.Option("--live", help="Serve a live page on loopback.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")]


@app.command(epilog="Example: beamloop run street --agent tracker --slots 500 --seed 1")
def run(
    config: ConfigName,
    out: Out = None,
    agent: AgentName = None,
    policy: Policy = None,
    frozen: Frozen = False,
    slots: Slots = None,
    seed: Seed = None,
    realtime: Realtime = False,
    backend: Backend = None,
    transport: Annotated[
        str | None, typer.Option(metavar="zmq|direct", help="A process per node, or none.")
    ] = None,
    assignments: Assignments = None,
    live: Live = False,
    resume: Resume = False,
    arm: Arm = False,
    reported: Reported = True,
) -> None:
    """Start the controller and every node, and record a run."""
    settings = configured(
        config, assignments, run__agent=_agent(agent, policy), run__policy=policy,
        run__frozen=frozen, run__slots=slots, run__seed=seed, run__realtime=realtime,
        run__backend=backend, run__transport=transport, mobile__armed=arm,
    )  # fmt: skip
    _control(settings, _folder(config, out, resume), live, resume, reported, launch=True)


@app.command(epilog="Example: beamloop controller street --agent tracker --realtime")
def controller(
    config: ConfigName,
    out: Out = None,
    agent: AgentName = None,
    policy: Policy = None,
    frozen: Frozen = False,
    slots: Slots = None,
    seed: Seed = None,
    realtime: Realtime = False,
    backend: Backend = None,
    endpoint: Endpoint = None,
    keys: Keys = None,
    assignments: Assignments = None,
    live: Live = False,
    resume: Resume = False,
    reported: Reported = True,
) -> None:
    """Run the controller alone, for nodes that are started before or after it."""
    settings = configured(
        config, assignments, run__agent=_agent(agent, policy), run__policy=policy,
        run__frozen=frozen, run__slots=slots, run__seed=seed, run__realtime=realtime,
        run__backend=backend, loop__endpoint=endpoint, loop__keys=keys,
    )  # fmt: skip
    _control(settings, _folder(config, out, resume), live, resume, reported, launch=False)


@app.command(epilog="Example: beamloop node street --name bs0")
def node(
    config: ConfigName,
    names: Annotated[
        list[str], typer.Option("--name", help="Which node to be; repeat it for a process each.")
    ],
    seed: Seed = None,
    backend: Backend = None,
    endpoint: Endpoint = None,
    keys: Keys = None,
    assignments: Assignments = None,
) -> None:
    """Be one base station, for one controller after another, until Ctrl-C."""
    from ..launch.nodes import Host
    from ..traces.events import ignore
    from .console import tell

    settings = configured(
        config, assignments, run__seed=seed, run__backend=backend, loop__endpoint=endpoint,
        loop__keys=keys,
    )  # fmt: skip
    with stop_on_signals() as stop, if_stuck(call_it_a_success):
        try:
            Host(settings, ignore if is_child() else tell, stop).run(names)
        except BeamloopError as error:
            if not is_child():
                raise
            # The launcher reports it, so that the user gets one message.
            typer.echo(error)
            raise typer.Exit(error.exit_status) from None


@app.command(hidden=True, epilog="Example: beamloop warm street")
def warm(config: ConfigName) -> None:
    """Compile the controller's kernels, but for the agent's. A first run starts this."""
    from ..runs.warm import warm_controller

    warm_controller(configured(config, None))


@app.command(epilog="Example: beamloop keys street --out keys")
def keys(
    config: ConfigName,
    out: Annotated[Path | None, typer.Option(help="By default loop.keys, or keys/.")] = None,
) -> None:
    """Make the keys that a controller and its nodes need on a network. Existing ones are kept."""
    from ..loop.keys import make_keys, peer_names

    settings = configured(config, None)
    folder = out or settings.loop.keys or Path("keys")
    made = make_keys(folder, peer_names(settings))
    typer.echo(f"{folder}: new keys for {', '.join(made) or 'nobody'}")
    typer.echo("The controller's host needs controller.key_secret and every NAME.key.")
    typer.echo("A node's host needs its own NAME.key_secret and controller.key, and no more.")


def _control(
    config: "Config", out: Path, live: bool, resume: bool, reported: bool, launch: bool
) -> None:
    with ExitStack() as page:  # which stays until there is a report to offer
        stopped = _run(config, out, page if live else None, resume, reported, launch)
        from . import console

        if stopped or not reported:
            typer.echo(f"For its report: beamloop report {shlex.quote(str(out))}")
        else:
            console.write_report(out)


def _run(
    config: "Config", out: Path, page: ExitStack | None, resume: bool, reported: bool, launch: bool
) -> bool:
    """Returns whether a signal stopped it. A live page is started in `page`, if that is given."""
    with stop_on_signals() as stop, ExitStack() as stack:
        from ..runs import session
        from . import console

        summaries: list[dict[str, Any]] = []
        once = threading.Lock()

        def show() -> None:
            if summaries and once.acquire(blocking=False):
                console.print_scores(summaries[0]["agent"], summaries[0])
                typer.echo(f"Run folder: {out}")

        def show_at_last() -> None:
            if summaries:
                call_it_a_success()
                briefly(show)

        stack.enter_context(if_stuck(show_at_last))
        stack.enter_context(console.compiling_notice())
        report: Report = console.tell
        if page is not None:
            from ..runs.testbed import check_transport
            from ..views.live.launcher import live_page

            check_transport(config, launch)  # before an address is printed
            names = [node.name for node in config.nodes]
            url, report = page.enter_context(live_page(out, names, report))
            console.status.print(f"Live page: {url}")
        with console.slot_progress(config.run.agent, config.run.slots) as progress:
            session.run(
                config, out, launch=launch, resume=resume,
                report=report, progress=progress, stop=stop, concluded=summaries.append,
                meanwhile=console.prepare_report if reported else lambda: None,
            )  # fmt: skip
        show()
    return stop.is_set()


def _agent(agent: str | None, policy: Path | None) -> str | None:
    """A policy names its agent, unless the user does."""
    if agent or not policy:
        return agent
    from ..traces.policy import policy_agent

    return policy_agent(policy)


def _folder(config: str, out: Path | None, resume: bool) -> Path:
    if resume and not out:
        raise InputError("--resume needs the run folder; name it with --out")
    return out or Path("runs") / f"{Path(config).stem}-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]

"""The worst kill beside each hard neighbour, against the worst bare cgroup.kill beside it."""

import itertools
import statistics
from collections import defaultdict
from contextlib import contextmanager

from lab.hung import HungNeighbours
from lab.waiting import wait_until

from .death import BARE, ways_to_die
from .table import duration, ratio, show

CONTROL = "the same, as a control"
TRIALS = 20
# Seconds. No workload may live longer.
STAY = 600

# Each neighbour is a function that returns the daemon, and a context manager for one round, which
# fails unless the neighbour was at work throughout.


def standing(daemon, *jobs):
    @contextmanager
    def one_round():
        yield
        assert all(job.alive for job in jobs), jobs

    return daemon, one_round


def none(lab):
    return standing(lab.daemon())


def prefork(lab):
    daemon = lab.daemon({"limits": {"memory": "2GiB"}})
    server = daemon.sandbox("neighbour").start("prefork", 1024, 300, 0, STAY)
    wait_until(lambda: server.out or not server.alive, "the workers", STAY)
    return standing(daemon, server)


def processes(lab):
    daemon = lab.daemon({"limits": {"processes": 6000, "tasks": 6000, "memory": "2GiB"}})
    sandbox = daemon.sandbox("neighbour")
    crowd = sandbox.start("spawn", "processes", 4998, STAY).wait_for_output("." * 4998)
    # An idle sandbox is not measured.
    return standing(daemon, crowd, sandbox.start("prefork", 0, 0, 0, STAY))


def flooders(lab):
    daemon = lab.daemon()
    boxes = [daemon.sandbox(f"neighbour-{i}") for i in range(16)]
    jobs = [box.start("spawn", "noisy", 100000).wait_for_output(".") for box in boxes]
    return standing(daemon, *jobs)


def fuse(lab):
    hung = HungNeighbours(lab)
    daemon = lab.daemon(hung.policy)

    @contextmanager
    def one_round():
        hung.fuse.hang()
        ways = (hung.resolv_conf, hung.listed_path, hung.command_line, hung.memory)
        jobs = [way(daemon.sandbox(lab.unique("neighbour"))) for way in ways]
        yield
        assert len(hung.fuse.waiting()) == len(ways) and all(job.alive for job in jobs), jobs
        hung.fuse.answer()
        for job in jobs:
            job.close()

    return daemon, one_round


def largest_policy(edition):
    """Ranges of ports on one /8, which overlap and align with nothing, and hosts inside it."""
    ranges = [f"10.0.0.0/8:{15 * i + 1 + edition}-{15 * i + 30000}" for i in range(2048)]
    hosts = [f"10.{edition}.{i >> 8}.{i & 255}:{i + 1}-{i + 62000}" for i in range(2048)]
    return {"network": {"allow": ranges + hosts}}


def reload(lab):
    path = lab.policy({})
    daemon = lab.daemon(path)
    job = daemon.sandbox("neighbour").start("sleep", STAY)
    editions = [lab.policy(largest_policy(edition)) for edition in (0, 2)]
    script = f"""
        while :; do for edition; do
            cp "$edition" {path} && picket reload --state-dir {daemon.state_dir} >/dev/null || exit
            printf .
        done; done
    """
    loop = lab.own(lab.start("timeout", STAY, "sh", "-c", script, "sh", *editions))
    loop.wait_for_output(".")

    @contextmanager
    def one_round():
        before = len(loop.out)
        yield
        assert job.alive and loop.wait_for_output("." * (before + 1)).alive, loop

    return daemon, one_round


NEIGHBOURS = {
    none: "none",
    prefork: "1 GiB and 300 workers",
    processes: "5,000 processes",
    flooders: "16 flooders",
    fuse: "a hung FUSE mount",
    reload: "the largest reload",
}
ROWS = {"neighbours": "all of them"} | {f"beside-{n.__name__}": n for n in NEIGHBOURS}


def measure(lab, neighbour, rounds):
    """{way: the nanoseconds of each trial, for each round}"""
    daemon, one_round = neighbour(lab)
    ways = ways_to_die(lab, daemon)
    ways = {BARE: ways[BARE], CONTROL: ways[BARE], **ways}
    # Each order in turn, so that no way always follows the same other.
    orders = itertools.cycle(itertools.permutations(ways))
    times = defaultdict(list)
    for _ in range(rounds):
        trials = defaultdict(list)
        with one_round():
            for way in itertools.chain(*itertools.islice(orders, TRIALS)):
                trials[way] += ways[way](1)
        for way in ways:
            times[way].append(trials[way])
    assert {kill["sandbox"]["name"] for kill in daemon.records("kill")} == {"job"}
    return times


def cells(name, times):
    worst = {way: [max(trials) for trials in rounds] for way, rounds in times.items()}
    for way, rounds in times.items():
        median = statistics.median(itertools.chain(*rounds))
        yield [
            name if way == BARE else "",
            way,
            duration(median),
            duration(max(worst[way])),
            f"{max(worst[way]) / max(worst[BARE]):.2f}",
            ratio(worst[way], worst[BARE]),
        ]


def run(new_lab, rows, options):
    table = []
    for neighbour in NEIGHBOURS if "neighbours" in rows else map(ROWS.get, rows):
        with new_lab() as lab:
            table += cells(NEIGHBOURS[neighbour], measure(lab, neighbour, options.rounds))
    show(
        f"From offence to death beside a hard neighbour, {options.rounds * TRIALS} times each",
        ["neighbour", "cause", "median", "worst", "ratio of all", "ratio in a round"],
        *table,
    )

import argparse
import random
import statistics
import sys
import time

from bench.table import duration, show
from lab.footprint import Footprint
from lab.isolation import isolated
from lab.lab import Lab

from . import harness, resources
from .checks import CHECKS, Evidence
from .faults import Faults
from .jobs import make_jobs
from .load import Load

FAILURES_SHOWN = 5


def parse():
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--sandboxes", type=int, default=10000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if not (2 <= options.minutes <= 600 and 100 <= options.sandboxes <= 200000):
        parser.error("a soak takes 2 to 600 minutes, and 100 to 200,000 sandboxes")
    return options


def show_figures(seen, load, faults, seconds):
    kills = [kill for run in seen.offenders for kill in seen.of(run, "kill")]
    latencies = sorted(kill["latency_us"] * 1000 for kill in kills if "latency_us" in kill) or [0]
    figures = {
        "minutes": f"{seconds / 60:.1f}",
        "sandboxes": len(seen.runs),
        "most at once": load.most_live,
        "on request": sum(run.job.on_request for run in seen.runs),
        "offenders": len(seen.offenders),
        **{f"daemon: {name}": count for name, count in sorted(faults.counts.items())},
        "records": len(seen.records),
        "events lost": sum(map(seen.lost, seen.runs)),
        "from offence to empty, median": duration(statistics.median(latencies)),
        "the slowest, with the daemon away": duration(latencies[-1]),
        "last daemon's peak resident MiB": Footprint(faults.daemon).memory("VmHWM") >> 20,
    }
    show("The run", ["figure", "value"], *([key, str(value)] for key, value in figures.items()))


def judge(outcomes):
    """Each check has a list with a failure, or something false, for each case."""
    rows, failures = [], []
    for check, cases in outcomes.items():
        found = [case for case in cases if case] if cases else ["no case put it to the test"]
        rows.append([check, str(len(cases)), f"FAILED in {len(found)}" if found else "passed"])
        failures += [f"{check}: {failure}" for failure in found[:FAILURES_SHOWN]]
    show("Checks", ["check", "cases", "outcome"], *rows)
    print("", *failures, "The soak FAILED." if failures else "The soak passed.", sep="\n")
    return not failures


def soak(lab, options):
    denied = lab.tcp("192.0.2.8")
    honest, offenders, flooder = make_jobs(lab, denied)
    twin, leak = harness.make_jobs(lab)
    jobs = [*honest, twin], [*offenders, leak], flooder
    faults = lab.own(Faults(lab, random.Random(options.seed)))
    daemon = faults.daemon
    load = Load(lab, daemon, jobs, random.Random(options.seed))
    # A replaced policy's tables are cleared when its number is next used.
    faults.reload()
    load.warm_up()
    before = resources.at_rest(daemon)

    began = time.monotonic()
    faults.begin(options.minutes * 60)
    try:
        load.sustain(options.sandboxes, options.minutes * 60, faults.check)
    finally:
        faults.close()
    faults.check()
    load.finish()
    seconds = time.monotonic() - began
    after = resources.once_returned(daemon, before)

    seen = Evidence(load.runs, daemon.records(), faults.crashes)
    show_figures(seen, load, faults, seconds)
    rows = ([key, str(before[key]), str(after[key])] for key in before)
    show("What the daemon holds with no sandbox", ["of", "before", "after"], *rows)
    excess = resources.excess(before, after)
    return judge(
        {
            **{check.__doc__: list(check(seen)) for check in CHECKS},
            "Nothing reached the denied listener": [denied.count],
            "What the daemon holds is back where it began": [k in excess and k for k in before],
        }
    )


def main():
    options = parse()
    print(f"{options.sandboxes} sandboxes, {options.minutes:g} minutes, seed {options.seed}")
    sys.stdout.flush()
    with isolated() as top, Lab(top) as lab:
        return 0 if soak(lab, options) else 1


sys.exit(main())

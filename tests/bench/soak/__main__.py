import argparse
import random
import statistics
import sys
import time

from bench.table import duration, show
from lab.footprint import Footprint
from lab.isolation import isolated
from lab.lab import Lab

from . import holdings
from .crowd import Crowd
from .jobs import make_jobs
from .promises import PROMISES, Evidence
from .upsets import Upsets

BREACHES_SHOWN = 5


def parse():
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--sandboxes", type=int, default=10000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if not (2 <= options.minutes <= 600 and 100 <= options.sandboxes <= 200000):
        parser.error("a soak takes 2 to 600 minutes, and 100 to 200,000 sandboxes")
    return options


def show_figures(seen, crowd, upsets, seconds):
    kills = [kill for life in seen.offenders for kill in seen.of(life, "kill")]
    latencies = sorted(kill["latency_us"] * 1000 for kill in kills if "latency_us" in kill) or [0]
    figures = {
        "minutes": f"{seconds / 60:.1f}",
        "sandboxes": len(seen.lives),
        "most at once": crowd.most_live,
        "offenders": len(seen.offenders),
        **{f"daemon: {name}": count for name, count in sorted(upsets.counts.items())},
        "records": len(seen.records),
        "events lost": sum(map(seen.lost, seen.lives)),
        "from offence to empty, median": duration(statistics.median(latencies)),
        "the slowest, with the daemon away": duration(latencies[-1]),
        "last daemon's peak resident MiB": Footprint(upsets.daemon).memory("VmHWM") >> 20,
    }
    show("The run", ["figure", "value"], *([key, str(value)] for key, value in figures.items()))


def judge(outcomes):
    """Each promise has a list with a breach, or something false, for each case."""
    rows, breaches = [], []
    for promise, cases in outcomes.items():
        found = [case for case in cases if case] if cases else ["no case put it to the test"]
        rows.append([promise, str(len(cases)), f"BROKEN in {len(found)}" if found else "kept"])
        breaches += [f"{promise}: {breach}" for breach in found[:BREACHES_SHOWN]]
    show("Promises", ["promise", "cases", "outcome"], *rows)
    print("", *breaches, "The soak FAILED." if breaches else "The soak passed.", sep="\n")
    return not breaches


def soak(lab, options):
    denied = lab.tcp("192.0.2.8")
    jobs = make_jobs(lab, denied)
    upsets = lab.own(Upsets(lab, random.Random(options.seed)))
    daemon = upsets.daemon
    crowd = Crowd(lab, daemon, jobs, random.Random(options.seed))
    # A replaced policy's tables are cleared when its number is next used.
    upsets.reload()
    crowd.warm_up()
    before = holdings.at_rest(daemon)

    began = time.monotonic()
    upsets.begin(options.minutes * 60)
    try:
        crowd.run(options.sandboxes, options.minutes * 60, upsets.check)
    finally:
        upsets.close()
    upsets.check()
    crowd.finish()
    seconds = time.monotonic() - began
    after = holdings.once_returned(daemon, before)

    seen = Evidence(crowd.lives, daemon.records(), upsets.crashes)
    show_figures(seen, crowd, upsets, seconds)
    rows = ([key, str(before[key]), str(after[key])] for key in before)
    show("What the daemon holds with no sandbox", ["of", "before", "after"], *rows)
    excess = holdings.excess(before, after)
    return judge(
        {
            **{promise.__doc__: list(promise(seen)) for promise in PROMISES},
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

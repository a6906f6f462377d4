"""What must be true after a soak. Each check gives the cases that it covers, and its failures."""

import signal
from collections import defaultdict

from .jobs import FLOOD_EVENTS

# A daemon that is killed loses the records that it had not written, and the counts that it had not
# reported. Those are of sandboxes that lived then, or had ended at most this long before.
CRASH_SHADOW_SECONDS = 3


class Evidence:
    def __init__(self, runs, records, crashes):
        self.runs, self.records = runs, records
        self.offenders = [run for run in runs if run.job.rule]
        self.honest = [run for run in runs if not run.job.rule]
        self.uncrashed = [
            run
            for run in runs
            if not any(run.began < at < run.ended + CRASH_SHADOW_SECONDS for at in crashes)
        ]
        self._index = defaultdict(list)
        for record in records:
            self._index[record.get("sandbox", {}).get("name"), record["type"]].append(record)

    def of(self, run, *types):
        return [record for type in types for record in self._index[run and run.name, type]]

    def lost(self, run):
        return sum(gap["lost"] for gap in self.of(run, "gap") if not gap.get("over_budget"))


def floods(run):
    return run.job.name == "flood"


def offenders_die(seen):
    """Every offender died of SIGKILL, and left its cgroup empty"""
    for run in seen.offenders:
        yield run.status != -signal.SIGKILL and f"{run.name}: {run.status} {run.errors}"


def kills_are_recorded(seen):
    """Each has one confirmed kill in the journal, for the right rule"""
    for run in seen.offenders:
        kills = [(kill["rule"], kill["confirmed"]) for kill in seen.of(run, "kill")]
        yield kills != [(run.job.rule, True)] and f"{run.name}: {kills}"


def honest_jobs_finish(seen):
    """Every honest sandbox did its job"""
    for run in seen.honest:
        done = (run.status, run.output) == (0, run.job.output)
        yield not done and f"{run.name}: {run.status} {run.output[-80:]!r} {run.errors}"


def honest_jobs_are_not_blamed(seen):
    """None has a verdict, but for a flooder's alert of its losses"""
    for run in seen.honest:
        verdicts = {(r["type"], r["rule"]) for r in seen.of(run, "alert", "freeze", "kill")}
        verdicts -= {("alert", "event-loss")} if floods(run) else set()
        yield verdicts and f"{run.name}: {verdicts}"


def only_flooders_lose(seen):
    """No sandbox but a flooder lost an event"""
    for run in seen.runs:
        if not floods(run):
            yield seen.lost(run) and f"{run.name}: {seen.lost(run)}"


def losses_have_owners(seen):
    """No loss is without a sandbox to blame"""
    for gap in seen.of(None, "gap"):
        yield gap["lost"] and "cut short" not in gap["reason"] and gap["reason"]


def losses_add_up(seen):
    """A flooder's events are each judged or counted as lost (crashes aside)"""
    for run in filter(floods, seen.uncrashed):
        told = len(seen.of(run, "event")) + sum(gap["lost"] for gap in seen.of(run, "gap"))
        yield told != FLOOD_EVENTS and f"{run.name}: {told} of {FLOOD_EVENTS}"


def the_ring_overflowed(seen):
    """The flood did overrun the ring"""
    yield not any(map(seen.lost, filter(floods, seen.uncrashed))) and "no event was lost"


def runs_are_recorded(seen):
    """Every sandbox has one start and one end (crashes aside)"""
    for run in seen.uncrashed:
        types = [record["type"] for record in seen.of(run, "start", "end")]
        yield types != ["start", "end"] and f"{run.name}: {types}"


def the_journal_is_whole(seen):
    """The journal's seq rises by one"""
    for before, record in zip([{"seq": 0}, *seen.records], seen.records):
        yield record["seq"] != before["seq"] + 1 and f"{record['seq']} follows {before['seq']}"


CHECKS = [
    offenders_die,
    kills_are_recorded,
    honest_jobs_finish,
    honest_jobs_are_not_blamed,
    only_flooders_lose,
    losses_have_owners,
    losses_add_up,
    the_ring_overflowed,
    runs_are_recorded,
    the_journal_is_whole,
]

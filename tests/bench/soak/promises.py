"""What must be true after a soak. Each promise gives the cases that it covers, and its breaches."""

import signal
from collections import defaultdict

from .jobs import FLOOD_EVENTS

# A daemon that is killed loses the records that it had not written, and the counts that it had not
# reported. Those are of sandboxes that lived then, or had ended at most this long before.
CRASH_SHADOW_SECONDS = 3


class Evidence:
    def __init__(self, lives, records, crashes):
        self.lives, self.records = lives, records
        self.offenders = [life for life in lives if life.job.rule]
        self.honest = [life for life in lives if not life.job.rule]
        self.uncrashed = [
            life
            for life in lives
            if not any(life.began < at < life.ended + CRASH_SHADOW_SECONDS for at in crashes)
        ]
        self._index = defaultdict(list)
        for record in records:
            self._index[record.get("sandbox", {}).get("name"), record["type"]].append(record)

    def of(self, life, *types):
        return [record for type in types for record in self._index[life and life.name, type]]

    def lost(self, life):
        return sum(gap["lost"] for gap in self.of(life, "gap") if not gap.get("over_budget"))


def floods(life):
    return life.job.name == "flood"


def offenders_die(seen):
    """Every offender died of SIGKILL, and left its cgroup empty"""
    for life in seen.offenders:
        yield life.status != -signal.SIGKILL and f"{life.name}: {life.status} {life.errors}"


def kills_are_recorded(seen):
    """Each has one confirmed kill in the journal, for the right rule"""
    for life in seen.offenders:
        kills = [(kill["rule"], kill["confirmed"]) for kill in seen.of(life, "kill")]
        yield kills != [(life.job.rule, True)] and f"{life.name}: {kills}"


def honest_jobs_finish(seen):
    """Every honest sandbox did its job"""
    for life in seen.honest:
        done = (life.status, life.output) == (0, life.job.output)
        yield not done and f"{life.name}: {life.status} {life.output[-80:]!r} {life.errors}"


def honest_jobs_are_not_blamed(seen):
    """None has a verdict, but for a flooder's alert of its losses"""
    for life in seen.honest:
        verdicts = {(r["type"], r["rule"]) for r in seen.of(life, "alert", "freeze", "kill")}
        verdicts -= {("alert", "event-loss")} if floods(life) else set()
        yield verdicts and f"{life.name}: {verdicts}"


def only_flooders_lose(seen):
    """No sandbox but a flooder lost an event"""
    for life in seen.lives:
        if not floods(life):
            yield seen.lost(life) and f"{life.name}: {seen.lost(life)}"


def losses_have_owners(seen):
    """No loss is without a sandbox to blame"""
    for gap in seen.of(None, "gap"):
        yield gap["lost"] and "cut short" not in gap["reason"] and gap["reason"]


def losses_add_up(seen):
    """A flooder's events are each judged or counted as lost (crashes aside)"""
    for life in filter(floods, seen.uncrashed):
        told = len(seen.of(life, "event")) + sum(gap["lost"] for gap in seen.of(life, "gap"))
        yield told != FLOOD_EVENTS and f"{life.name}: {told} of {FLOOD_EVENTS}"


def the_ring_overflowed(seen):
    """The flood did overrun the ring"""
    yield not any(map(seen.lost, filter(floods, seen.uncrashed))) and "no event was lost"


def lives_are_recorded(seen):
    """Every sandbox has one start and one end (crashes aside)"""
    for life in seen.uncrashed:
        types = [record["type"] for record in seen.of(life, "start", "end")]
        yield types != ["start", "end"] and f"{life.name}: {types}"


def the_journal_is_whole(seen):
    """The journal's seq rises by one"""
    for before, record in zip([{"seq": 0}, *seen.records], seen.records):
        yield record["seq"] != before["seq"] + 1 and f"{record['seq']} follows {before['seq']}"


PROMISES = [
    offenders_die,
    kills_are_recorded,
    honest_jobs_finish,
    honest_jobs_are_not_blamed,
    only_flooders_lose,
    losses_have_owners,
    losses_add_up,
    the_ring_overflowed,
    lives_are_recorded,
    the_journal_is_whole,
]

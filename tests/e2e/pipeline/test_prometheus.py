"""The dashboards and the alert rules, against a Prometheus that has scraped real kills."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

from lab.collector import Collector, free_port, get, scrape
from lab.isolation import CHECKOUT, host
from lab.process import lingering
from lab.waiting import wait_until
from support import LINGER, burst, limits

DASHBOARDS = CHECKOUT / "dashboards"
ALERTS = DASHBOARDS / "prometheus/alerts.yml"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yml")
VARIABLES = {"$instance": ".*", "$sandbox": "steady", "$__rate_interval": "1m", "$__range": "1h"}


def queries():
    for path in sorted(DASHBOARDS.glob("grafana/*.json")):
        dashboard = json.loads(path.read_text())
        found = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found.append(f"count by ({label}) ({series}) unless on ({label}) vector(0)")
        yield from (re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in found)


def test_every_alert_fires_in_promtool():
    host("promtool", "check", "config", DASHBOARDS / "prometheus/prometheus.yml")
    host("promtool", "test", "rules", ALERT_TESTS)
    for name in re.findall(r"alert: (\w+)", ALERTS.read_text()):
        assert name in ALERT_TESTS.read_text()


def test_every_query_returns_data(lab):
    metrics, web, hook = free_port(), free_port(), lab.own(Collector()).start()
    rule = {"id": "escape-test", "on": "exec", "where": {"program": "id"}, "action": "alert"}
    of_call = {"id": "slow-search", "on": "exec", "where": {"program": "find"}, "action": "kill"}
    policy = limits(memory="1GiB") | {"rules": [rule, of_call | {"scope": "call"}]}
    policy |= {"packs": ["secrets"]}
    phases = {"phases": {"setup": {}, "agent": {}}, "phase": "setup"}
    daemon = lab.daemon(policy, ["--metrics", f"127.0.0.1:{metrics}", "--webhook", hook.url])
    daemon.sandbox("steady").start("sleep", 4 * LINGER)
    daemon.sandbox('<b>"\\\x1b[2J\udcff').start("sleep", 4 * LINGER)

    config = (DASHBOARDS / "prometheus/prometheus.yml").read_text().replace("15s", "500ms")
    config = config.replace("9464", str(metrics)).replace("alerts.yml", str(ALERTS))
    (lab.dir / "prometheus.yml").write_text(config)
    flags = [f"--config.file={lab.dir}/prometheus.yml", f"--storage.tsdb.path={lab.dir}/tsdb"]
    lab.start("prometheus", *flags, f"--web.listen-address=127.0.0.1:{web}")

    def ask(query):
        status, text = get(f"http://127.0.0.1:{web}/api/v1/query?{urlencode({'query': query})}")
        assert status != 400, text
        series = json.loads(text)["data"]["result"] if status == 200 else []
        return [one for one in series if one["value"][1] != "NaN"]

    wait_until(lambda: ask("picket_sandboxes == 2"), "the first scrape")
    listener = lab.tcp()
    for i in range(12):
        offender = daemon.sandbox(f"offender-{i}")
        offender.run("id")
        offender.start(*burst(listener))
        daemon.assert_killed(offender, "denied-connection-burst")

    daemon.command("create", "task", "--policy", lab.policy(policy | phases)).succeed()
    daemon.command("set", "task", "--phase", "agent").succeed()
    wait_until(lambda: ask('picket_sandboxes_in_phase{phase="agent"} == 1'), "the phase")
    assert daemon.command("exec", "task", "--", *lingering("find", "/dev/null")).returncode == 137

    wait_until(lambda: ask("sum(picket_call_kills_total) == 1"), "the kill of a call")
    wait_until(lambda: ask("sum(picket_kills_total) == 12"), "the kills")
    wait_until(lambda: ask('picket_calls_total{outcome="killed"} == 1'), "the call's return")
    assert len(list(queries())) > 50
    assert [query for query in queries() if not ask(query)] == []
    for name in set(re.findall(r"picket_\w+", ALERTS.read_text())):
        assert ask(name), name
    for alert in ("PicketEscapeAttempt", "PicketKillSpike"):
        wait_until(lambda: ask(f'ALERTS{{alertname="{alert}",alertstate="firing"}}'), alert)

    assert scrape(metrics)["picket_denials_total"] >= 12 * 20
    text = get(f"http://127.0.0.1:{metrics}/metrics")[1]
    host("promtool", "check", "metrics", input=text.encode())

"""What the chart renders, as picket, promtool and an API server take it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from control_plane import CHART, PATIENCE, call, render, template

from lab.isolation import CHECKOUT
from lab.release import COMMIT
from lab.waiting import wait_until

pytestmark = pytest.mark.usefixtures("subtree")

MANIFEST = CHECKOUT / "deploy/kubernetes/picket.yaml"
ON = {"enabled": True}
TOKEN = "/etc/picket-secrets/siem/token"
EVERYTHING = {
    "policies": {
        "jobs": {"version": 1, "description": "<a> & {{ b }}", "limits": {"processes": 1000000}},
        "text": '// a comment\n{"version": 1, "extends": "jobs"}\n',
    },
    "policyFiles": {"hosts.txt": "example.com\n"},
    "defaultPolicy": "jobs",
    "selectors": [{"namespace": "agents-*", "policy": "text"}, {"labels": {"team": ["a", "b"]}}],
    "sinks": [{"type": "webhook", "url": "https://example.com", "token_file": TOKEN}],
    "secrets": ["siem"],
    "config": {"max_kills_per_minute": 30, "containers": {"labels": ["team"]}},
    "env": [{"name": "https_proxy", "value": "http://example.com:3128"}],
    "imagePullSecrets": [{"name": "registry"}],
    "podLabels": {"team": "a"},
    "podAnnotations": {"team": "a"},
    "maxSurge": "10%",
    "bootGate": ON,
    "serviceMonitor": ON,
    "prometheusRule": ON,
    "dashboards": ON,
}
NOTHING = {name: {"enabled": False} for name in ("metrics", "check", "startupTaint")} | {
    "sinks": []
}


def run_check(lab, pod, config_map):
    """The pod's command, on its volumes as a kubelet would fill them."""
    (container,) = pod["spec"]["containers"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    root = lab.directory(lab.unique("root"))
    for mount in container["volumeMounts"]:
        source = volumes[mount["name"]].get("configMap")
        files = config_map(source["name"]).get("data", {}) if source else {"token": "secret"}
        directory = root / mount["mountPath"][1:]
        directory.mkdir(parents=True)
        for name, text in files.items():
            (directory / name).write_text(text.replace('"/etc/', f'"{root}/etc/'))
    return lab.execute(*(word.replace("/etc/", f"{root}/etc/") for word in container["command"]))


def test_the_manifest_is_current():
    assert call(MANIFEST.with_name("generate")) == MANIFEST.read_text(), "run `make manifest`"


def test_the_chart_and_the_changelog_have_pickets_version(lab):
    version = lab.execute("picket", "--version").out.split()[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert (CHECKOUT / "deploy/debian/changelog").read_text().startswith(f"picket ({version})")


def test_the_boot_gate_comes_before_all_that_the_service_does():
    def later(file):
        return set(" ".join(re.findall("^Before=(.*)", file.read_text(), re.M)).split())

    service = later(CHECKOUT / "deploy/picket.service.in")
    assert later(CHART / "files/install-boot-gate") == service - {"podman-restart.service"}
    names = "k3s", "k3s-agent", "rke2-server", "rke2-agent", "k0scontroller", "k0sworker"
    assert {f"{name}.service" for name in names} < service


def test_it_lints():
    call("helm", "lint", "--strict", "--kube-version=1.30.0", CHART)


@pytest.mark.parametrize("values", [{}, EVERYTHING, NOTHING], ids=["default", "all", "none"])
def test_picket_and_the_api_server_accept_it(lab, cluster, values):
    objects = render(values | {"check": ON})
    pod = objects["Pod", "picket-check"]
    run_check(lab, pod, lambda name: objects["ConfigMap", name]).succeed()
    for name in ("config", "policies"):
        checked = objects["ConfigMap", f"picket-check-{name}"]
        assert checked["data"] == objects["ConfigMap", f"picket-{name}"]["data"]
    cluster.kubectl("apply", "--validate=strict", "--dry-run=server", "-f-", input=template(values))
    cluster.install(values)
    cluster.helm("uninstall", "picket")
    assert not cluster.get("daemonsets,configmaps")["items"]


def test_the_values_reach_the_config():
    objects = render(EVERYTHING)
    config = json.loads(objects["ConfigMap", "picket-config"]["data"]["config.json"])
    assert (config["policy"], config["max_kills_per_minute"]) == ("jobs", 30)
    assert config["containers"]["select"] == EVERYTHING["selectors"]
    assert config["containers"]["labels"] == ["team"]
    assert config["export"] == {"metrics": "0.0.0.0:9464", "sinks": EVERYTHING["sinks"]}
    files = objects["ConfigMap", "picket-policies"]["data"]
    assert json.loads(files["jobs.json"]) == EVERYTHING["policies"]["jobs"]
    assert files["text.json"] == EVERYTHING["policies"]["text"]
    assert files["hosts.txt"] == "example.com\n"
    daemon = objects["DaemonSet", "picket"]["spec"]["template"]["spec"]["containers"][0]
    node = {"fieldRef": {"fieldPath": "spec.nodeName"}}
    assert daemon["env"] == [{"name": "PICKET_HOST_NAME", "valueFrom": node}, *EVERYTHING["env"]]


@pytest.mark.parametrize(
    "values, cause",
    [
        ({"selector": []}, "selector"),
        ({"selectors": [{"policy": "agent"}]}, "selectors"),
        ({"selectors": [{"name": "*"}]}, "picket's own pod"),
        ({"selectors": [{"namespace": ["a", "pi?k*"], "image": "*/picket:*"}]}, "picket's own pod"),
        ({"policies": {"../a": {"version": 1}}}, "../a"),
        ({"policies": {"a": {"limits": {}}}}, "version"),
        ({"sinks": [{"url": "https://example.com"}]}, "type"),
        ({"metrics": {"port": 0}}, "port"),
        ({"config": {"state_dir": "/tmp"}}, "state_dir"),
        ({"config": {"containers": {"select": []}}}, "select"),
        ({"serviceMonitor": ON, "metrics": {"enabled": False}}, "metrics.enabled"),
        ({"prometheusRule": ON | {"without": ["Nope"]}}, "Nope"),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, cause):
    assert cause in template(values, fails=True).partition("Error:")[2]


def test_a_selector_that_spares_pickets_pod_is_taken():
    template(
        {"selectors": [{"name": "*", "namespace": "p.cket"}, {"name": "*", "labels": {"a": "*"}}]}
    )


@pytest.mark.parametrize(
    "base, change, replaced",
    [
        ({}, {"policies": {"a": {"version": 1}}, "defaultPolicy": "a"}, False),
        ({}, {"selectors": [{"namespace": "a"}], "config": {"on_failure": "open"}}, False),
        ({}, {"sinks": []}, True),
        ({}, {"config": {"journal_size": "1GiB"}}, True),
        ({"bootGate": ON}, {"policies": {"a": {"version": 1}}}, False),
        ({"bootGate": ON}, {"selectors": [{"namespace": "a"}]}, True),
    ],
)
def test_only_what_cannot_reload_replaces_the_pods(cluster, base, change, replaced):
    cluster.install(base)
    cluster.install(base | change, "--no-hooks")
    assert cluster.get("daemonset/picket")["metadata"]["generation"] == 1 + replaced


@pytest.mark.parametrize("key, passes", [("limits", True), ("limts", False)])
def test_an_upgrade_goes_ahead_only_if_its_policies_load(lab, cluster, key, passes):
    cluster.install({})
    values = {"policies": {"jobs": {"version": 1, key: {}}}}
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(cluster.install, values, fails=not passes)
        wait_until(lambda: cluster.allows("get", "pod/picket-check"), "the hook", PATIENCE)
        pod = cluster.get("pod/picket-check")
        check = run_check(lab, pod, lambda name: cluster.get(f"configmap/{name}"))
        status = json.dumps({"status": {"phase": "Failed" if check.returncode else "Succeeded"}})
        cluster.kubectl("patch", "pod/picket-check", "--subresource=status", "--patch", status)
    upgrade.result()
    assert passes or "jobs.json:2" in check.err
    assert ("data" in cluster.get("configmap/picket-policies")) == passes


def test_the_packaged_chart_has_the_alerts_and_the_dashboards(lab):
    call("helm", "package", CHART, "--destination", lab.dir)
    extra = {"alert": "Mine", "expr": "vector(1)"}
    rule = ON | {"without": ["PicketKillSpike"], "extra": [extra]}
    objects = render({"prometheusRule": rule, "dashboards": ON}, chart=next(lab.dir.glob("*.tgz")))

    def rules(document):
        return [rule for group in document["groups"] for rule in group["rules"]]

    shipped = rules(yaml.safe_load((CHECKOUT / "dashboards/prometheus/alerts.yml").read_text()))
    spec = objects["PrometheusRule", "picket"]["spec"]
    assert rules(spec) == [r for r in shipped if r.get("alert") != "PicketKillSpike"] + [extra]
    (lab.dir / "rules.yml").write_text(yaml.safe_dump(spec))
    call("promtool", "check", "rules", lab.dir / "rules.yml")
    for file in (CHECKOUT / "dashboards/grafana").glob("*.json"):
        data = objects["ConfigMap", f"picket-dashboard-{file.stem}"]["data"]
        assert json.loads(data[f"picket-{file.name}"]) == json.loads(file.read_text())


def test_the_service_monitor_leads_to_the_daemons_port():
    objects = render({"serviceMonitor": ON, "metrics": {"port": 9000}})
    monitor, service = objects["ServiceMonitor", "picket"]["spec"], objects["Service", "picket"]
    pod = objects["DaemonSet", "picket"]["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    (port,) = service["spec"]["ports"]
    assert port["name"] == monitor["endpoints"][0]["port"]
    assert pod["spec"]["containers"][0]["ports"] == [
        {"name": port["targetPort"], "containerPort": 9000}
    ]
    assert ":9000" in objects["ConfigMap", "picket-config"]["data"]["config.json"]


def test_the_released_manifest_can_be_replaced_by_this_one_and_that_by_the_chart(cluster):
    released = call("git", "-C", CHECKOUT, "show", f"{COMMIT}:deploy/kubernetes/picket.yaml")
    cluster.kubectl("apply", "-f-", input=released)
    old, policies = cluster.get("daemonset/picket"), cluster.get("configmap/picket-policies")
    cluster.kubectl("apply", "--validate=strict", "-f", MANIFEST)
    assert cluster.get("configmap/picket-policies")["data"] == policies["data"]
    cluster.install({}, "--take-ownership", "--force-conflicts")
    new = cluster.get("daemonset/picket")["metadata"]
    assert new["uid"] == old["metadata"]["uid"] and new["generation"] > 1

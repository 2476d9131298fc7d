"""The probes, and the alert rules and dashboard against what a live replica serves."""

import json
import re
import subprocess
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import requests
import yaml

from api import PATIENCE
from lab import BACKUP_AGE, ROOT, Lab, eventually, fails, reserved_ports, run, stop, succeeds

MONITORING = ROOT / "deploy/monitoring"
RULES = [rule for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
MANUAL = ROOT / "docs/operator/monitoring.md"
# Prometheus adds these to what it scrapes.
SCRAPER_METRICS, SCRAPER_LABELS = {"up"}, {"job", "instance"}


def address(lab: Lab, replica: int) -> str:
    return tomllib.loads((lab.folder / f"node-{replica}/node.toml").read_text())["metrics_listen"]


def get(where: str, path: str, **parameters: str) -> tuple[int, str]:
    """The status is 0 while nothing listens."""
    try:
        response = requests.get(f"http://{where}{path}", parameters, timeout=PATIENCE)
    except requests.ConnectionError:
        return 0, ""
    return response.status_code, response.text


def samples(text: str) -> dict[str, float]:
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


def unknown(query: str, text: str) -> list[str]:
    """The metrics and label values that the query names and the scraped text lacks."""
    series = [name.partition("{") for name in samples(text)]
    bare = re.sub(r"\[.*?\]|\b(by|without|on|ignoring) \(.*?\)", "", query)
    bare = re.sub(r"\b(and|or|unless|offset)\b", "+", bare)
    # What is left, and is not called like a function, is a metric.
    selectors = re.findall(r"\b([a-zA-Z_]\w*)\b(?!\s*\()(\{.*?\})?", bare)
    assert selectors, f"{query} names no metric"
    missing = []
    for metric, matchers in selectors:
        labels = [labels for name, _, labels in series if name == metric]
        if not labels and metric not in SCRAPER_METRICS:
            missing.append(metric)
        for label, value in re.findall(r'(\w+)[!=~]+"(.*?)"', matchers):
            if label not in SCRAPER_LABELS and not any(f'{label}="{value}"' in found for found in labels):
                missing.append(f'{metric}{{{label}="{value}"}}')
    return missing


@pytest.fixture(scope="module")
def live(shared: Lab) -> str:
    """What a replica serves once it has run a write, and heard from its peers."""
    succeeds(shared.cli("kv", "put", "monitored", "yes"))

    def scrape() -> str | None:
        _, text = get(address(shared, 0), "/metrics")
        heard = all(name in text for name in ("quorate_peer_clock_offset_seconds", "quorate_backup_age_seconds"))
        return text if heard and samples(text)["quorate_ready"] and samples(text)["quorate_height"] else None

    return eventually("replica 0 is ready", scrape)


@pytest.fixture
def prometheus(shared: Lab, tmp_path: Path) -> Iterator[str]:
    """The address of a server that scrapes the shared cluster's voters, and evaluates the rules."""
    targets = [{"targets": [address(shared, replica) for replica in range(4)]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [{"job_name": "quorate", "static_configs": targets}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    with reserved_ports(1) as port, (tmp_path / "prometheus.log").open("w") as log:
        where = f"127.0.0.1:{port}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={where}"]
        server = subprocess.Popen(["prometheus", *options], cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=log)
        try:
            eventually("Prometheus is up", lambda: get(where, "/-/ready")[0] == 200)
            yield where
        finally:
            stop(server)


def test_promtool_accepts_the_live_metrics(live: str) -> None:
    succeeds(run("promtool", "check", "metrics", stdin=None, input=live))
    misnamed = live.replace("quorate_executed_total", "quorate_executed")
    assert "quorate_executed" in fails(run("promtool", "check", "metrics", stdin=None, input=misnamed), 3)


def test_the_rules_pass_their_tests_and_each_is_seen_to_fire() -> None:
    succeeds(run("promtool", "check", "rules", MONITORING / "alerts.yml"))
    succeeds(run("promtool", "test", "rules", MONITORING / "alerts.test.yml"))
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for test in tests for check in test["alert_rule_test"] if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


def test_each_threshold_on_a_histogram_is_the_edge_of_a_bucket(live: str) -> None:
    limits = [found for rule in RULES for found in re.findall(r"rate\((\w+_bucket)\[.*> ([\d.]+)", rule["expr"])]
    assert len(limits) == sum("histogram_quantile" in rule["expr"] for rule in RULES) > 0
    assert [limit for limit in limits if '{}{{le="{}"}}'.format(*limit) not in samples(live)] == []


def test_sizes_ages_and_clocks_are_near_the_truth(live: str) -> None:
    values = samples(live)
    assert values['quorate_database_size_bytes{store="state"}'] > 0
    assert BACKUP_AGE <= values["quorate_backup_age_seconds"] < 2 * BACKUP_AGE
    assert all(abs(value) < PATIENCE for series, value in values.items() if "peer_clock_offset" in series)


def test_every_metric_that_a_rule_or_the_dashboard_names_exists(live: str) -> None:
    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
    choices = [re.sub(r"label_values\((.*), instance\)", r"\1", query) for query in variables]
    queries = [*(rule["expr"] for rule in RULES), *PANEL_QUERIES, *choices]
    assert [name for query in queries for name in unknown(query, live)] == []


@pytest.mark.parametrize(
    ("query", "missing"),
    [
        ("quorate_heigth > 0", "quorate_heigth"),
        ("quorate_height unless ignoring (duty) qourate_ready == 1", "qourate_ready"),
        ("sum by (le) (rate(quorate_fsync_duration_seconds[5m]))", "quorate_fsync_duration_seconds"),
        ('quorate_duty{instance="a", duty!="resting"}', 'quorate_duty{duty="resting"}'),
        ('quorate_duty{role="voter"}', 'quorate_duty{role="voter"}'),
    ],
)
def test_a_name_that_does_not_exist_is_noticed(live: str, query: str, missing: str) -> None:
    assert unknown(query, live) == [missing]


def test_prometheus_draws_every_panel_and_evaluates_every_rule(prometheus: str) -> None:
    def answer(path: str, **parameters: str) -> dict[str, list]:
        status, text = get(prometheus, f"/api/v1/{path}", **parameters)
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    for query in PANEL_QUERIES:
        filled = query.replace("$instance", ".+").replace("$__rate_interval", "1m")
        eventually(f"{query} has a result", lambda filled=filled: answer("query", query=filled)["result"])

    def health() -> list[str]:
        return [rule["health"] for group in answer("rules")["groups"] for rule in group["rules"]]

    eventually("every rule has been evaluated", lambda: "unknown" not in health())
    assert health() == ["ok"] * len(RULES)


def test_the_manual_lists_exactly_the_metrics_and_alerts(live: str) -> None:
    listed = set(re.findall(r"^\| `(\w+)[`{]", MANUAL.read_text(), re.MULTILINE))
    assert listed == {*re.findall(r"^# TYPE (\w+)", live, re.MULTILINE), *(rule["alert"] for rule in RULES)}


@pytest.mark.parametrize(("mode", "quorum"), [("pbft", 3), ("paxos", 2)])
def test_a_replica_is_healthy_alone_and_ready_only_with_a_quorum(
    new_lab: Callable[[], Lab], mode: str, quorum: int
) -> None:
    lab = new_lab().init("--mode", mode)
    where = address(lab, 0)

    def comes_to_say(readiness: tuple[int, str], heard: int) -> None:
        def says_so() -> bool:
            metrics = samples(get(where, "/metrics")[1])
            gauges = metrics.get("quorate_ready"), metrics.get("quorate_voters_heard")
            return get(where, "/readyz") == readiness and gauges == (readiness[0] == 200, heard)

        eventually(f"/readyz says {readiness}, with {heard} voters heard", says_so)
        assert get(where, "/healthz") == (200, "ok\n")

    no_quorum = (503, "it does not hear from a quorum of voters\n")
    lab.start(0)
    comes_to_say(no_quorum, heard=1)
    for replica in range(1, quorum):
        lab.start(replica)
    comes_to_say((200, "ok\n"), heard=quorum)
    lab.kill(1)
    comes_to_say(no_quorum, heard=quorum - 1)
    eventually("the link is down", lambda: samples(get(where, "/metrics")[1])['quorate_peer_up{name="",peer="1"}'] == 0)

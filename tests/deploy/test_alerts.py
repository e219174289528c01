"""The alert rules, on made-up series that promtool plays to them."""

import re

import pytest
import yaml

from linserve.feedback.report import CLEARLY_WORSE
from linserve.server.protocols import PREDICTION_RULES
from tests.deploy.tools import DEPLOY, ROOT, read_yaml, run, tool

RULES = read_yaml("prometheus/alerts.yaml")
ALERTS = [rule["alert"] for rule in RULES["groups"][0]["rules"]]


def requests(route, status, per_minute):
    return {f'linserve_request_duration_seconds_count{{route="{route}", status="{status}"}}': f"0+{per_minute}x60"}


def latencies(route, slow_in_1000):
    counts = {"0.001": 1000 - slow_in_1000, "0.25": 1000 - slow_in_1000, "0.5": 1000, "+Inf": 1000}
    name = "linserve_request_duration_seconds_bucket"
    return {f'{name}{{route="{route}", le="{bound}"}}': f"0+{count}x60" for bound, count in counts.items()}


def cron_job(**statuses):
    return {f'kube_cronjob_status_{name}{{cronjob="linserve-retrain"}}': f"{n}x60" for name, n in statuses.items()}


ONE, OTHER = 'up{job="linserve", instance="a"}', 'up{job="linserve", instance="b"}'
DRIFT = 'linserve_feature_drift{model="houses", feature="area"}'
LOSS_RATIO = 'linserve_live_loss_ratio_lower_bound{model="houses", version="3"}'
EARLIER_RATIO = 'linserve_earlier_loss_ratio_lower_bound{model="houses"}'
DROPPED, WRITTEN = (f'linserve_recorded_rows_total{{model="houses", status="{s}"}}' for s in ("dropped", "written"))
SYNC_AGE = "linserve_store_sync_age_seconds"
LOAD_FAILURES = 'linserve_model_load_failures_total{model="houses"}'
FAILED_JOBS = 'linserve_train_jobs_total{status="failed"}'
GOOD = requests("/predict", 200, 1000)

# An hour of series, a value for each minute. An alert must be firing, or quiet, at the end of it.
FIRING = {
    "LinserveDown": [{ONE: "1x50 0x9", OTHER: "0x60"}, {ONE: "1x50 stale"}],
    "LinserveErrors": [GOOD | requests("/predict", 503, 20), requests("/models/<ref>", 500, 1)],
    "LinservePredictionsRefused": [GOOD | requests("/v2/models/<name>/infer", 422, 200)],
    "LinserveSlow": [latencies("/predict", 20)],
    "LinserveDrift": [{DRIFT: "0x25 0.4x34"}],
    "LinserveLiveError": [{LOSS_RATIO: "0.9x55 1.3x4"}],
    "LinserveEarlierLiveError": [{EARLIER_RATIO: "0.9x55 1.3x4"}],
    "LinserveRecordsDropped": [{DROPPED: "0x50 40x9"}],
    "LinserveStoreStale": [{SYNC_AGE: "0x54 60+60x5"}],
    "LinserveModelNotLoading": [{LOAD_FAILURES: "0x45 1+1x14"}],
    "LinserveTrainingFailed": [{FAILED_JOBS: "0x50 1x9"}],
    "LinserveRetrainFailed": [
        cron_job(last_schedule_time=900, last_successful_time=100, active=0),
        cron_job(last_schedule_time=900, active=0),
    ],
}
QUIET = {
    "LinserveDown": [{ONE: "1x60", OTHER: "0x60"}, {ONE: "1x59 0"}],
    "LinserveErrors": [
        GOOD | requests("/predict", 500, 5) | requests("/predict", 422, 500),
        GOOD | requests("/readyz", 503, 500) | requests("/v2/health/ready", 503, 500) | requests("/ping", 503, 500),
        requests("/predict", 200, 0) | requests("/predict", 500, 0),
    ],
    "LinservePredictionsRefused": [GOOD | requests("/predict", 422, 50) | requests("unmatched", 404, 5000)],
    "LinserveSlow": [latencies("/predict", 5) | latencies("/train", 1000)],
    "LinserveDrift": [{DRIFT: "0.2x60"}, {DRIFT: "0x45 0.9x14"}],
    "LinserveLiveError": [{LOSS_RATIO: "1.2x60"}, {LOSS_RATIO: "3x50 stale"}],
    "LinserveEarlierLiveError": [{EARLIER_RATIO: "1.2x60"}, {EARLIER_RATIO: "3x50 stale"}],
    "LinserveRecordsDropped": [{DROPPED: "0x10 40x49", WRITTEN: "0+500x60"}],
    "LinserveStoreStale": [{SYNC_AGE: "0.4x60"}, {SYNC_AGE: "0x59 90"}],
    "LinserveModelNotLoading": [{LOAD_FAILURES: "0x55 2x4"}],
    "LinserveTrainingFailed": [
        {FAILED_JOBS: "0x10 1x49"},
        {FAILED_JOBS: "3x50 0x9"},
        {'linserve_train_jobs_total{status="succeeded"}': "0+1x60", FAILED_JOBS: "0x60"},
    ],
    "LinserveRetrainFailed": [
        cron_job(last_schedule_time=900, last_successful_time=950, active=0),
        cron_job(last_schedule_time=900, last_successful_time=100, active=1),
        cron_job(active=0),
    ],
}


def scenario(alert, series, count):
    check = {
        "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)',
        "eval_time": "60m",
        "exp_samples": [{"labels": "{}", "value": count}],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    return {"name": f"{alert} on {series}", "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


@pytest.mark.external
@pytest.mark.parametrize("alert", ALERTS)
def test_it_fires_and_stays_quiet_when_it_should(tmp_path, alert):
    tests = [scenario(alert, series, count) for count, cases in enumerate((QUIET, FIRING)) for series in cases[alert]]
    plan = {"rule_files": [str(DEPLOY / "prometheus/alerts.yaml")], "evaluation_interval": "1m", "tests": tests}
    (tmp_path / "plan.yaml").write_text(yaml.dump(plan))
    run([tool("promtool"), "test", "rules", tmp_path / "plan.yaml"])


def test_the_cluster_gets_the_same_rules():
    copied = read_yaml("kubernetes/production/alerts.yaml")["spec"]
    assert copied == RULES, "Run deploy/kubernetes/production/copy-alerts.sh."


@pytest.mark.parametrize("alert", ["LinserveLiveError", "LinserveEarlierLiveError"])
def test_the_alert_and_the_report_agree_on_what_is_clearly_worse(alert):
    assert RULES["groups"][0]["rules"][ALERTS.index(alert)]["expr"].endswith(f"> {CLEARLY_WORSE}")


def test_each_alert_is_in_the_manual():
    assert re.findall(r"^\| `(Linserve\w+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE) == ALERTS


def test_rules_and_dashboard_cover_every_prediction_route():
    text = "".join((DEPLOY / name).read_text() for name in ("prometheus/alerts.yaml", "grafana/linserve.json"))
    (pattern,) = set(re.findall(r'route=~\\?"([^"\\]+)', text))
    assert [rule for rule in PREDICTION_RULES if not re.fullmatch(pattern, rule)] == []

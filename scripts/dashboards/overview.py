"""The home dashboard. Its first screen answers an operator's four questions, one to a row."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.models.common import BigValueTextMode

from scripts.dashboards.panels import bars, board, graph, in_words, quantile, rate, stacked, tiles

CALLS = "nightmesh_rpc_seconds"
TURNS = 'method=~"Chat|completions"'
# A watch lasts as long as its client likes, so it says nothing about speed.
NOT_WATCHES = 'method!~"Watch.*"'
WORK = {
    "model": 'component="inference"',
    "memory": f'component="memory", {NOT_WATCHES}',
    "checks and set-up": 'component="tools", method=~"RunCheck|SetUp"',
    "tools and git": 'component="tools", method!~"RunCheck|SetUp"',
}
GOOD_AT_ZERO = {None: "green", 1.0: "red"}


def overview() -> Dashboard:
    dashboard = board("overview", "Overview")
    _add_health(dashboard.with_row(Row("Is anything wrong?")))
    _add_time(dashboard.with_row(Row("Where does the time go?")))
    _add_gpu(dashboard.with_row(Row("Is the GPU shared?")))
    _add_runs(dashboard.with_row(Row("How is tonight's run doing?")))
    _add_calls(dashboard.with_row(Row("Calls")))
    return dashboard


def _add_health(dashboard: Dashboard) -> None:
    # A service with no ready pod has no `up` series at all, so each one has a query that falls back to zero.
    replicas = {
        name: f'sum(up{{job="nightmesh", component="{name}"}}) or vector(0)'
        for name in ("inference", "memory", "tools", "harness")
    }
    dashboard.with_panel(tiles("Replicas up", replicas, {None: "red", 1: "green"}).span(9).height(3))

    # A tripped breaker is only news, and the run's own tile shows it.
    firing = 'count by (alertname) (ALERTS{alertname=~"Nightmesh.*", alertstate="firing", severity!="info"})'
    none_firing = 'label_replace(vector(0), "alertname", "None", "", "")'
    alerts = tiles("Alerts", {"{{alertname}}": f"{firing} or on () {none_firing}"}, GOOD_AT_ZERO)
    dashboard.with_panel(alerts.text_mode(BigValueTextMode.NAME).span(7).height(3))

    failures = {
        "bugs": _recent_calls("INTERNAL"),
        "outages": _recent_calls("UNAVAILABLE|DEADLINE_EXCEEDED"),
        "over a limit": _recent_calls("RESOURCE_EXHAUSTED"),
    }
    failed = tiles("Failed calls in 15 minutes", failures, GOOD_AT_ZERO)
    dashboard.with_panel(failed.description("Callers' own mistakes are not counted.").span(8).height(3))


def _recent_calls(codes: str) -> str:
    """A series is born with its first failure, which `increase` alone would miss."""
    calls = f'{CALLS}_count{{code=~"{codes}"}}'
    return f"sum(({calls} unless {calls} offset 15m) or increase({calls}[15m])) or vector(0)"


def _add_time(dashboard: Dashboard) -> None:
    turns = {"median": quantile(0.5, CALLS, labels=TURNS), "95th percentile": quantile(0.95, CALLS, labels=TURNS)}
    dashboard.with_panel(graph("A chat turn", turns, "s", exemplars=True).span(8).height(6))

    work = {name: rate(f"{CALLS}_sum{{{labels}}}") for name, labels in WORK.items()}
    about = "For turns and runs together. The thickest band is what they mostly wait for."
    dashboard.with_panel(stacked("Seconds spent each second", work).description(about).span(9).height(6))

    steps = 'method=~"Generate|Probe|Observe|CallTool|RunCheck|Commit"'
    seconds = f"sum by (method) (increase({CALLS}_sum{{{steps}}}[$__range]))"
    count = f"sum by (method) (increase({CALLS}_count{{{steps}}}[$__range]))"
    means = {"{{method}}": f"sort_desc({seconds} / ({count} > 0))"}
    dashboard.with_panel(bars("Mean time of a call", means, "s").span(7).height(6))


def _add_gpu(dashboard: Dashboard) -> None:
    shared = tiles("Another program on it", {"GPU {{gpu}}": "max by (gpu) (nightmesh_gpu_contended)"}, GOOD_AT_ZERO)
    dashboard.with_panel(in_words(shared, {0: "None seen", 1: "Yes"}).no_value("No GPU").span(6).height(4))

    use = {"busy": "avg(nightmesh_gpu_utilisation_ratio)", "shared": "max(nightmesh_gpu_contended)"}
    dashboard.with_panel(graph("GPU", use, "percentunit").max(1).no_value("No GPU").span(9).height(4))

    first_token = {"{{contention}}": quantile(0.95, "nightmesh_first_token_seconds", "contention") + " >= 0"}
    dashboard.with_panel(graph("First token, 95th percentile", first_token, "s").span(9).height(4))


def _add_runs(dashboard: Dashboard) -> None:
    outcome = "max by (run, outcome) (nightmesh_run_outcome{{outcome{}}}) == 1"
    well = _of_recent_runs(outcome.format('=~"running|completed"'))
    ill = _of_recent_runs(outcome.format('!~"running|completed"'))
    ill = f'label_replace({ill}, "outcome", "$1 breaker", "outcome", "(steps|wall|yield|tokens)")'
    states = {"{{run}}: {{outcome}}": f"0 * ({well}) or ({ill})"}
    state = tiles("State", states, {None: "green", 1: "orange"}).text_mode(BigValueTextMode.NAME)
    dashboard.with_panel(state.no_value("No run").span(6).height(5))

    progress = {
        "{{run}} steps": _of_recent_runs("max by (run) (nightmesh_run_steps)", at="@ end()"),
        "{{run}} green points": _of_recent_runs("max by (run) (nightmesh_run_greens)", at="@ end()"),
    }
    about = "A run is doing well while its green points keep up with its steps."
    dashboard.with_panel(graph("Progress", progress).description(about).decimals(0).span(11).height(5))

    left = {"{{run}} {{budget}}": _of_recent_runs("min by (run, budget) (nightmesh_run_budget_left_ratio)")}
    dashboard.with_panel(bars("Budget left", left, "percentunit").max(1).no_value("No budget").span(7).height(5))


def _of_recent_runs(query: str, at: str = "") -> str:
    """Leaves out the runs that have ended, and have spent nothing in the dashboard's range."""
    tokens = f"nightmesh_run_tokens {at}".strip()
    idle = f"max by (run) ({tokens}) == max by (run) ({tokens} offset $__range)"
    running = f'nightmesh_run_outcome{{outcome="running"}} {at}'.strip()
    return f"({query}) unless on (run) ({idle} unless on (run) {running} == 1)"


def _add_calls(dashboard: Dashboard) -> None:
    dashboard.with_panel(graph("Calls", {"{{component}}": rate(f"{CALLS}_count", "component")}, "reqps"))

    # A healthy run looks for files that may not be there.
    failures = {"{{component}} {{code}}": rate(f'{CALLS}_count{{code!~"OK|NOT_FOUND"}}', "component, code")}
    about = "INVALID_ARGUMENT and the like are callers' mistakes. INTERNAL is a bug. NOT_FOUND is left out."
    dashboard.with_panel(graph("Failed calls", failures, "reqps").description(about).no_value("None"))

    slowest = {"{{component}}": quantile(0.99, CALLS, "component", NOT_WATCHES)}
    latency = graph("Latency, 99th percentile", slowest, "s", exemplars=True)
    dashboard.with_panel(latency.description("Each dot is a call, with its trace id."))

    sandboxes = {"{{tier}}": "sum by (tier) (nightmesh_sandbox)"}
    dashboard.with_panel(tiles("Replicas by sandbox", sandboxes).span(12).height(8))

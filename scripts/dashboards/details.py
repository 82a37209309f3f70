"""A dashboard each for inference, memory and runs."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from scripts.dashboards.panels import board, graph, quantile, rate, tiles


def inference() -> Dashboard:
    first_token = graph(
        "Time to the first token, 95th percentile",
        _by_contention(0.95, "nightmesh_first_token_seconds"),
        "s",
        exemplars=True,
    ).description("Slow while contended is another program's fault. Slow while exclusive is the queue or the prompt.")
    hindered = {
        "{{instance}} GPU {{gpu}} contended": "nightmesh_gpu_contended",
        "{{instance}} GPU {{gpu}} throttled": "nightmesh_gpu_throttled",
    }
    use = {
        "{{instance}} GPU {{gpu}} busy": "nightmesh_gpu_utilisation_ratio",
        "{{instance}} GPU {{gpu}} memory": "nightmesh_gpu_memory_used_bytes / nightmesh_gpu_memory_total_bytes",
    }
    queue = graph("Wait in the queue, 95th percentile", _by_contention(0.95, "nightmesh_queue_seconds"), "s")
    cache = graph("KV cache in use", {"{{instance}}": "nightmesh_kv_cache_use_ratio"}, "percentunit")
    return (
        board("inference", "GPU and inference")
        .with_panel(first_token)
        .with_panel(graph("Contended or throttled", hindered).max(1).no_value("No GPU"))
        .with_panel(graph("Tokens a second for one reply, median", _by_contention(0.5, "nightmesh_tokens_per_second")))
        .with_panel(graph("GPU use", use, "percentunit").max(1).no_value("No GPU"))
        .with_panel(graph("Requests running or waiting", {"{{instance}}": "nightmesh_generations_active"}))
        .with_panel(queue.no_value("An upstream server does not report this"))
        .with_panel(graph("Tokens a second", {"{{kind}}": rate("nightmesh_tokens_total", "kind")}))
        .with_panel(cache.max(1).no_value("Only vLLM reports this"))
    )


def _by_contention(share: float, histogram: str) -> dict[str, str]:
    # The comparison keeps a verdict that had no request out of the legend.
    return {"{{contention}}": quantile(share, histogram, "contention") + " >= 0"}


def memory() -> Dashboard:
    abstained = rate('nightmesh_memory_probes_total{stop_reason=~"below_threshold|not_covered"}')
    needed = rate('nightmesh_memory_probes_total{stop_reason!~"not_needed|memory_disabled"}')
    superseded = rate('nightmesh_memory_records_total{effect="superseded"}')
    written = rate('nightmesh_memory_records_total{effect="written"}')
    decisions = {"{{stop_reason}}": rate("nightmesh_memory_probes_total", "stop_reason")}
    abstentions = {"abstained": f"{abstained} / {needed}"}
    latency = {"{{method}}": quantile(0.95, "nightmesh_rpc_seconds", "method", 'method=~"Observe|Probe|Search"')}
    networks = {"{{instance}}": rate("nightmesh_memory_network_seconds_sum", "instance")}
    return (
        board("memory", "Memory")
        .with_panel(graph("Decisions", decisions, "reqps"))
        .with_panel(graph("Abstentions, of the questions that needed memory", abstentions, "percentunit").max(1))
        .with_panel(graph("Records", {"{{effect}}": rate("nightmesh_memory_records_total", "effect")}, "ops"))
        .with_panel(
            graph("Supersessions for each record written", {"superseded": f"{superseded} / {written}"}).description(
                "A rise with no change in what users say suggests that `replace_threshold` is too low."
            )
        )
        .with_panel(graph("Latency, 95th percentile", latency, "s", exemplars=True))
        .with_panel(
            graph("Time in the three networks", networks, "percentunit").description(
                "Near 100%, calls wait for each other. Add a replica."
            )
        )
    )


def runs() -> Dashboard:
    greens = "max by (run) (nightmesh_run_greens)"
    yields = {"{{run}}": f"{greens} / (max by (run) (nightmesh_run_steps) > 0)"}
    budgets = {"{{run}} {{budget}}": "min by (run, budget) (nightmesh_run_budget_left_ratio)"}
    outcomes = {"{{outcome}}": "count by (outcome) (max by (run, outcome) (nightmesh_run_outcome) == 1)"}
    survival = {"{{run}} {{constraint}}": "min by (run, constraint) (nightmesh_run_constraint_survival_ratio)"}
    mishaps = {
        "{{run}} refused by {{constraint}}": "max by (run, constraint) (nightmesh_run_refusals)",
        "{{run}} crashes": "max by (run) (nightmesh_run_crashes)",
    }
    return (
        board("runs", "Runs")
        .with_panel(graph("Green points", {"{{run}}": greens}).decimals(0))
        .with_panel(graph("Yield, in green points for each step", yields, "percentunit"))
        .with_panel(graph("Budget left", budgets, "percentunit").max(1).no_value("No budget"))
        .with_panel(tiles("Outcomes and breakers", outcomes).span(12).height(8))
        .with_panel(
            graph("Constraint survival", survival, "percentunit")
            .no_value("No constraint")
            .description("The share of windows in which every request held the rule. Anything under 100% is a bug.")
        )
        .with_panel(graph("Refusals and crashes", mishaps).decimals(0))
    )

"""The kinds of panel that the dashboards use. In each, `queries` maps a legend to its PromQL."""

from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models

SOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${source}")
Panel = TypeVar("Panel", timeseries.Panel, stat.Panel, bargauge.Panel)


def board(name: str, title: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"Nightmesh: {title}")
        .uid(f"nightmesh-{name}")
        .tags(["nightmesh"])
        .refresh("30s")
        .time("now-12h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["nightmesh"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("source").label("Source").type("prometheus"))
    )


def graph(title: str, queries: dict[str, str], unit: str = "short", *, exemplars: bool = False) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(common_models.LegendPlacement.RIGHT)
    panel = timeseries.Panel().title(title).unit(unit).min(0).legend(legend).span(12).height(8)
    return _with_queries(panel, queries, instant=False, exemplars=exemplars)


def stacked(title: str, queries: dict[str, str]) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(common_models.StackingMode.NORMAL)
    return graph(title, queries).stacking(stacking).fill_opacity(60)


def tiles(title: str, queries: dict[str, str], colours: dict[float | None, str] | None = None) -> stat.Panel:
    """The values now. Each colour holds from its key upwards, and that of None below them all."""
    panel = (
        stat.Panel()
        .title(title)
        .text_mode(common_models.BigValueTextMode.VALUE_AND_NAME)
        .graph_mode(common_models.BigValueGraphMode.NONE)
        .color_mode(common_models.BigValueColorMode.BACKGROUND)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds(colours or {None: "blue"}))
        .decimals(0)
    )
    return _with_queries(panel, queries, instant=True)


def bars(title: str, queries: dict[str, str], unit: str) -> bargauge.Panel:
    panel = (
        bargauge.Panel()
        .title(title)
        .unit(unit)
        .min(0)
        .orientation(common_models.VizOrientation.HORIZONTAL)
        .display_mode(common_models.BarGaugeDisplayMode.BASIC)
        .name_placement(common_models.BarGaugeNamePlacement.LEFT)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds({None: "blue"}))
    )
    return _with_queries(panel, queries, instant=True)


def in_words(panel: stat.Panel, words: dict[int, str]) -> stat.Panel:
    options = {str(value): models.ValueMappingResult(text=text) for value, text in words.items()}
    return panel.mappings([models.ValueMap(options)])


def rate(selector: str, by: str = "") -> str:
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(rate({selector}[$__rate_interval]))"


def quantile(share: float, histogram: str, by: str = "", labels: str = "") -> str:
    selector = f"{histogram}_bucket{{{labels}}}" if labels else f"{histogram}_bucket"
    return f"histogram_quantile({share}, {rate(selector, f'{by}, le' if by else 'le')})"


def _thresholds(colours: dict[float | None, str]) -> dashboard.ThresholdsConfig:
    steps = [models.Threshold(value, colour) for value, colour in colours.items()]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def _with_queries(panel: Panel, queries: dict[str, str], *, instant: bool, exemplars: bool = False) -> Panel:
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend).exemplar(exemplars)
        panel.with_target(query.instant() if instant else query.range())
    return panel.datasource(SOURCE)

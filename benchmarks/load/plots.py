"""Drawing every dashboard's panels from a real Prometheus, for a machine that has no Grafana."""

import json
import re
import subprocess
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import yaml
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nightmesh.testing.local_mesh import LocalMesh
from nightmesh.testing.waiting import eventually, free_port

GRAFANA = Path(__file__).parents[2] / "deploy/grafana"
SCRAPE_SECONDS = 2
GRID_COLUMNS = 24

Json = dict[str, Any]


@contextmanager
def plotting(mesh: LocalMesh, folder: Path) -> Iterator[None]:
    """Scrapes the mesh meanwhile, and then writes a picture of each dashboard to `folder`."""
    with _prometheus(mesh) as api:
        start = time.time()
        yield
        time.sleep(2 * SCRAPE_SECONDS)
        folder.mkdir(parents=True, exist_ok=True)
        for path in (GRAFANA / "dashboards").glob("*.json"):
            figure = _draw_dashboard(json.loads(path.read_text()), api, start, time.time())
            figure.savefig(folder / f"{path.stem}.png")


@contextmanager
def _prometheus(mesh: LocalMesh) -> Iterator[httpx.Client]:
    targets = [
        {"targets": [httpx.URL(service["metrics"]).netloc.decode()], "labels": {"component": name}}
        for name, service in mesh.services().items()
    ]
    config = {
        "global": {"scrape_interval": f"{SCRAPE_SECONDS}s", "evaluation_interval": f"{SCRAPE_SECONDS}s"},
        "rule_files": [str(GRAFANA / "alerts.yml")],
        "scrape_configs": [{"job_name": "nightmesh", "static_configs": targets}],
    }
    (mesh.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=metrics"]
    with (
        subprocess.Popen(["prometheus", *options, "--log.level=error"], cwd=mesh.folder) as process,
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as api,
    ):

        def has_scraped() -> bool:
            with suppress(httpx.TransportError, json.JSONDecodeError):
                return len(api.get("query", params={"query": "up == 1"}).json()["data"]["result"]) == len(targets)
            return False

        try:
            eventually(has_scraped)
            yield api
        finally:
            process.terminate()


def _draw_dashboard(dashboard: Json, api: httpx.Client, start: float, end: float) -> Figure:
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    rows = max(panel["gridPos"]["y"] + panel["gridPos"]["h"] for panel in panels)
    figure = Figure((20, rows / 2.5))
    figure.suptitle(dashboard["title"])
    grid = figure.add_gridspec(rows, GRID_COLUMNS, left=0.04, right=0.99, top=0.93, bottom=0.04, wspace=12, hspace=12)
    for panel in panels:
        x, y, width, height = (panel["gridPos"][side] for side in "xywh")
        axes = figure.add_subplot(grid[y : y + height, x : x + width])
        axes.set_title(panel["title"], loc="left")
        series = [found for target in panel["targets"] for found in _query(api, target, start, end)]
        _draw_panel(axes, panel, series)
    return figure


def _query(api: httpx.Client, target: Json, start: float, end: float) -> Iterator[tuple[str, list[float], list[float]]]:
    """Each series' legend, its times in seconds from the start, and its values."""
    query = target["expr"].replace("$__rate_interval", f"{8 * SCRAPE_SECONDS}s")
    query = query.replace("$__range", f"{round(end - start)}s")
    span = {"start": end if target.get("instant") else start, "end": end, "step": SCRAPE_SECONDS}
    for series in api.get("query_range", params={"query": query, **span}).raise_for_status().json()["data"]["result"]:
        legend = target["legendFormat"]
        for label in re.findall(r"{{(\w+)}}", legend):
            legend = legend.replace("{{" + label + "}}", series["metric"].get(label, ""))
        yield legend, [at - start for at, _ in series["values"]], [float(value) for _, value in series["values"]]


def _draw_panel(axes: Axes, panel: Json, series: list[tuple[str, list[float], list[float]]]) -> None:
    """Lines are never stacked, and tiles are written out."""
    if series and panel["type"] == "timeseries":
        for legend, times, values in series:
            axes.plot(times, values, label=legend)
        axes.set_ylim(bottom=0)
        axes.legend(fontsize="x-small", loc="upper left", ncols=1 + len(series) // 6)
    elif series and panel["type"] == "bargauge":
        axes.barh([legend for legend, _, _ in series], [values[-1] for _, _, values in series])
    else:
        tiles = "     ".join(f"{legend} {values[-1]:.0f}" for legend, _, values in series)
        text = tiles or panel["fieldConfig"]["defaults"].get("noValue", "No data")
        axes.text(0.02, 0.5, textwrap.fill(text, 50), verticalalignment="center")
        axes.set(xticks=[], yticks=[])

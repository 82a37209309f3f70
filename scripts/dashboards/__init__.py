"""deploy/grafana/dashboards, built with Grafana's own SDK."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from scripts.dashboards import details, overview

FOLDER = Path(__file__).parents[2] / "deploy/grafana/dashboards"


def files() -> dict[Path, str]:
    builders = {
        "overview": overview.overview(),
        "inference": details.inference(),
        "memory": details.memory(),
        "runs": details.runs(),
    }
    made = {}
    for name, builder in builders.items():
        dashboard = builder.build()
        for number, panel in enumerate(dashboard.panels or [], 1):
            panel.id_val = number
        for link in dashboard.links or []:
            # The SDK's default hides the links in a menu.
            link.placement = None  # type: ignore[assignment]
        made[FOLDER / f"{name}.json"] = JSONEncoder(indent=1).encode(dashboard) + "\n"
    return made

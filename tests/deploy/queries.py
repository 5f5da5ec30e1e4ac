"""The PromQL of the alert rules and the dashboard."""

import json
import re
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"


def all_queries():
    """Each with the name of its alert or panel."""
    for group in yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]:
        yield from ((rule["alert"], rule["expr"]) for rule in group["rules"])
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
        yield from ((panel["title"], target["expr"]) for target in panel.get("targets", ()))


def metrics_in(query):
    """Every word that is not a function, a keyword, a label or a duration."""
    bare = re.sub(r"\{.*?\}|\[.*?\]|\bby \(.*?\)", "", query)
    return set(re.findall(r"\b[a-z_]\w*\b(?! *\()", bare)) - {"and", "or", "unless"}


def labels_in(query):
    grouped = {name for names in re.findall(r"\bby \((.*?)\)", query) for name in names.split(", ")}
    return grouped | set(re.findall(r'(\w+)(?:=~?|![=~])"', query))

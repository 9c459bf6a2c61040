"""Sphinx configuration."""

import csv
from pathlib import Path

import mathops
from mathops._distance.metrics import METRICS

project = "mathops"
copyright = "2026, the mathops developers"
version = release = mathops.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False
# All checks but those that demand a section (ES01, SA01) or a line break after the quotes.
numpydoc_validation_checks = {"all", "ES01", "SA01", "GL01"}

plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False

html_theme = "pydata_sphinx_theme"
html_title = "mathops"
html_show_sourcelink = False
html_sidebars: dict[str, list[str]] = {
    page: [] for page in ("recipes", "performance", "contributing", "changelog")
}


def write_metric_table(path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Metric", "Formula", "Parameters", "Other names"])
        for metric in METRICS.values():
            parameters = ", ".join(f"``{name}``" for name in metric.parameters)
            formula = rf":math:`\displaystyle {metric.formula}`"
            writer.writerow([f"``{metric.name}``", formula, parameters, ", ".join(metric.aliases)])


write_metric_table(Path(__file__).parent / "generated" / "metrics.csv")

"""The report as one HTML file with no script, and nothing to fetch."""

from jinja2 import ChoiceLoader, PackageLoader

from gate.evaluation.page import environment
from gate.report import words
from gate.report.statement import Statement


def render(statement: Statement) -> str:
    templates = environment(ChoiceLoader([PackageLoader("gate.report"), PackageLoader("gate.evaluation")]))
    return templates.get_template("statement.html").render(it=statement, words=words)

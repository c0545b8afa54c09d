import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True, **options).stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("metagate-*.whl"))) as wheel:
        shipped = set(wheel.namelist())
    files = [path for path in (ROOT / "gate").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= shipped


def test_the_embedded_gate_imports_neither_kafka_nor_torch():
    modules = python("-c", "from gate import Gate; import sys; print(*sys.modules)").split()
    assert "gate.controller.core" in modules
    assert not {"aiokafka", "faust", "torch", "transformers"} & set(modules)


def test_the_readme_shows_what_the_gate_really_decides():
    proposal, shown = map(json.loads, blocks("README.md", "json")[:2])
    output = python("-m", "gate", "run", "-", "--policy", "examples/policy.yaml", input=json.dumps(proposal))
    decision = json.loads(output.splitlines()[0])["value"]
    assert {name: decision[name] for name in shown} == shown


def test_the_embedding_example_runs():
    assert python("-c", blocks("docs/guides/embedding.md", "python")[0]) == "We open at nine.\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)$", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}

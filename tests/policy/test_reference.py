import re
from pathlib import Path

import pytest

from gate.admin.policy_tests import run_tests
from gate.files import read_policy
from gate.policy import audiences, conditions, identities, model, routes, rules
from gate.policy.document import read_document
from gate.policy.load import policy_from
from tests.authority.shop import NOW, POLICY

ROOT = Path(__file__).parents[2]
TEXT = "".join(
    (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
    for name in ("policy.md", "policy-keys.md", "authority.md")
)
EXAMPLES = [read_document(block.encode(), "docs") for block in re.findall(r"```yaml\n(.*?)```", TEXT, re.S)]
MODELS = [
    *(model.Policy, model.Agent, model.Family, model.Limits, routes.RepairRoute, routes.HumanRoute),
    *(rules.ActionRule, rules.Grant, rules.Denial, rules.Budget, conditions.Condition, identities.Key),
    audiences.Term,
]


@pytest.mark.parametrize("section", MODELS)
def test_the_reference_names_every_key(section):
    assert [key for key in section.model_fields if not re.search(f"`{key}[`:]", TEXT)] == []


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_examples_in_the_reference_work(example):
    if "tests" in example.value:
        starter = read_policy(ROOT / "gate/cli/starter/policy.yaml")
        assert {verdict.failure for verdict in run_tests(example, starter, NOW)} == {None}
    else:
        assert policy_from(POLICY | example.value).policy.model_fields_set >= set(example.value)

"""The manual's Python examples run in order, and its links resolve."""

import re
from pathlib import Path

import pytest
from imblearn.over_sampling import SMOTE

from resample_kit import SamplerSearchCV

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
PAGES_WITH_CODE = [
    path for path, text in PAGES.items() if "```python" in text and path.stem != "tutorial"
]


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda path: path.name)
def test_examples_run(page, imbalanced, patients, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients.rename(columns={"outcome": "churn", "ward": "postcode"}).to_csv(
        "customers.csv", index=False
    )
    X, y = imbalanced(200)
    # Names that the examples assume to be defined.
    names = {"X": X, "y": y, "X_new": X, "rows": X, "k": 3, "MySampler": SMOTE}
    names["SamplerSearchCV"] = SamplerSearchCV
    for example in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []

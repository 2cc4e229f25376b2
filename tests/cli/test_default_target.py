import pandas as pd
from click.testing import CliRunner

from resample_kit.cli import cli


def test_small_classes_of_default_target_are_listed_with_candidates(tmp_path):
    columns = {"x": range(60), "defaulted": [0, 0, 1] * 20, "children": [0] * 57 + [5, 5, 7]}
    pd.DataFrame(columns).to_csv(path := tmp_path / "a.csv", index=False)
    arguments = ["tune", str(path), "--out", str(tmp_path / "run")]
    message = " ".join(CliRunner().invoke(cli, arguments).stderr.split())
    for part in ("'5' has 2", "'7' has 1", "is 'children'", "--target. Candidates: 'defaulted'"):
        assert part in message
    named = CliRunner().invoke(cli, [*arguments, "--target", "children"])
    assert (named.exit_code, "Candidates" in named.stderr) == (2, False)

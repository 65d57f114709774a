import re
import runpy
from pathlib import Path


def test_the_main_demo_trains_checks_and_draws_three_models(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "demos" / "breast_cancer.py"))
    printed = capsys.readouterr().out
    scores = [float(score) for score in re.findall(r"test accuracy +([\d.]+)%", printed)]
    assert len(scores) == printed.count("gradcheck passed") == 3 and min(scores) >= 96
    assert {path.name for path in Path("out").iterdir()} == {"logistic.svg", "shallow.svg", "deep.svg"}

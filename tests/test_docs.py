import re
import sys

import pytest
from helpers import ROOT, rows

import dfkeras


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    *scripts, family = blocks("python.md", "python")
    for script in scripts:
        exec(script, {})
    assert (tmp_path / "previews/step-000000010.png").exists()
    assert len(family.splitlines()) < 60
    (tmp_path / "denoiser.py").write_text(family)
    (tmp_path / "denoiser.yaml").write_text(blocks("python.md", "yaml")[0])
    dfkeras.fit("denoiser.yaml")
    first, *_, last = rows("runs/denoiser")
    assert float(last["error"]) < float(first["error"]) / 2
    assert dfkeras.load("runs/denoiser").settings.width == 8
    assert dfkeras.evaluate("runs/denoiser")["val_loss"] == pytest.approx(float(last["val_loss"]), rel=0.02)
    dfkeras.interop.export_model("runs/denoiser", "denoiser.keras")


def test_the_reference_is_current():
    from dfkeras.config.templates import reference

    assert (ROOT / "docs/config.md").read_text(encoding="utf-8") == reference(), (
        "dfkeras init reference > docs/config.md"
    )


def test_the_papers_settings_are_valid():
    from dfkeras.config.reading import parse_yaml
    from dfkeras.config.templates import drawn_data

    (fragment,) = blocks("families.md", "yaml")
    config = parse_yaml(fragment)
    (stage,) = dfkeras.config.parse_config(config | {"data": config["data"] | drawn_data("cyclegan")}).stages
    schedule = dfkeras.optimizers.build_optimizer(stage.optimizer).schedule
    assert [float(schedule(step - 1)) for step in (100_000, 150_000, 200_000)] == [1, 0.5, 0]


def test_the_config_fragments_are_valid(tmp_path):
    from dfkeras.config.reading import parse_yaml

    for fragment in map(parse_yaml, blocks("training.md", "yaml")):
        data = {"src": "a", "dst": "b"} | fragment.get("data", {})
        assert dfkeras.config.parse_config(fragment | {"model": {"type": "saehd"}, "data": data, "output": "c"}).stages

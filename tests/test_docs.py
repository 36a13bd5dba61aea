import re
import sys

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
    (tmp_path / "denoiser.py").write_text(family)
    (tmp_path / "denoiser.yaml").write_text(blocks("python.md", "yaml")[0])
    dfkeras.fit("denoiser.yaml")
    first, *_, last = rows("runs/denoiser")
    assert float(last["error"]) < float(first["error"]) / 2
    assert dfkeras.load("runs/denoiser").settings.width == 8


def test_the_config_fragments_are_valid(tmp_path):
    from dfkeras.config.reading import parse_yaml

    for fragment in map(parse_yaml, blocks("training.md", "yaml")):
        data = {"src": "a", "dst": "b"} | fragment.get("data", {})
        assert dfkeras.config.parse_config(fragment | {"model": {"type": "saehd"}, "data": data, "output": "c"}).stages

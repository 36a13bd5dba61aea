"""What `dfkeras init` prints."""

import pytest
from helpers import ROOT

from dfkeras.config import load_config, parse_config
from dfkeras.config.reading import parse_yaml
from dfkeras.config.templates import template


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        ("merge", "mode=", "seamless-hist-match"),
        ("merge", "color_transfer=", "mkl-m"),
        ("merge", "codec=", "h264, lossless, prores"),
        ("merge", "sharpen=", "at least -100, at most 100"),
        ("saehd", "ct_mode:", "none, rct, lct, mkl, idt, sot"),
        ("reference", "`codec`", "h264, lossless, prores"),
    ],
)
def test_keys_are_shown_with_the_values_that_they_take(name, key, values):
    assert any(key in line and values in line for line in template(name).splitlines())


def test_init_and_the_example_agree_on_the_face_type():
    printed = parse_config(parse_yaml(template("saehd"))).stages[0].model
    assert printed.face_type == load_config(ROOT / "configs/saehd.yaml").stages[0].model.face_type

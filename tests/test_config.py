import subprocess
import sys

import jsonschema
import pytest
from helpers import ROOT, cli
from hypothesis import given
from hypothesis import strategies as st

from dfkeras import DFKerasError
from dfkeras.config import load_config, parse_config
from dfkeras.config.families import FAMILIES
from dfkeras.config.reading import parse_yaml
from dfkeras.config.templates import commented_config, json_schema

SCHEMA = jsonschema.Draft202012Validator(json_schema())
BASE = "model: {type: saehd}\ndata: {src: a, dst: b}\noutput: run\n"


def read(tmp_path, text=BASE, *overrides, encoding="utf-8"):
    (tmp_path / "shot.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "shot.yaml", overrides)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.resolutoin=64", ["model.resolutoin", "64", "'resolution'"]),
        ("model.resolution=100", ["resolution 100", "96"]),
        ("model.type=sahed", ["model.type", "'sahed'", "'saehd'"]),
        ("model.architecture=laie-ud", ["model.architecture", "'laie-ud'", "'liae-ud'"]),
        ("model.archi=df", ["model.archi", "'architecture'"]),
        ("model.true_face_power=0.1", ["df architecture"]),
        ("optimizer.name=adabelif", ["optimizer.name", "'adabelief'"]),
        ("optimizer.lr_dropout=true", ["optimizer.lr_dropout", "number"]),
        ("optimizer.clip_norm=true", ["optimizer.clip_norm", "number"]),
        ("optimizer.learning_rate=.nan", ["optimizer.learning_rate", "finite"]),
        ("train.devices=[gpu:0, cpu:0]", ["train.devices", "one kind"]),
        ("augment=[Blur]", ["data.augment"]),
        ("train=5", ["train", "section"]),
        ("trian.steps=5", ["trian", "'train'"]),
        ("data.augment=[GausNoise]", ["data.augment", "'GaussNoise'"]),
        ("data.augment=[{Blur: {blur_limt: 3}}]", ["'blur_limit'"]),
        ("data.augment=[Rotate]", ["leaves pixels in place"]),
        ("data.src=C:\\faces", ["data.src", "Windows drive"]),
        ("stages=[{at: 5, model: {e_dims: 8}}]", ["stages.0", "model.e_dims from 64 to 8"]),
        ("stages=[{at: 5}, {at: 2}]", ["stages.1", "after"]),
        ("callbacks=[EarlyStoping]", ["'EarlyStopping'"]),
        ("callbacks={EarlyStopping: {patiense: 3}}", ["callbacks.EarlyStopping.patiense", "'patience'"]),
        ("steps", ["KEY=VALUE"]),
    ],
)
def test_errors_name_the_file_the_key_and_a_way_out(tmp_path, override, words):
    with pytest.raises(DFKerasError) as raised:
        read(tmp_path, BASE, override)
    assert all(word in str(raised.value) for word in ["shot.yaml", *words]), raised.value


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "needs the sections"), (BASE + "output: b", "duplicate"), ("a:\n\tb: 1", "line 2"), (BOMB, "at most"),
     ("[" * 5000, "not valid"),
     ('a: "C:\\Users"', "single quotes"), ("a: !!python/name:os.system", "not valid"), ("format: 2", "newer")],
    ids=range(8),
)  # fmt: skip
def test_bad_files(tmp_path, text, words):
    with pytest.raises(DFKerasError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    text = "model: {type: SAEHD}\r\ndata:\r\n  src: faces\\Zoë\r\n  dst: 2027\r\n"
    text += "optimizer: {learning_rate: 5e-5}\r\noutput: ~/run\r\n"
    config = read(tmp_path, text, encoding=encoding)
    stage = config.stages[0]
    assert (stage.data.src, stage.data.dst) == (str(tmp_path / "faces/Zoë"), str(tmp_path / "2027"))
    assert (stage.optimizer.learning_rate, config.output) == (5e-5, (tmp_path.home() / "run").resolve())


@given(
    st.text(max_size=12),
    st.sampled_from(["train.steps", "train.devices", "data.src", "stages", "init_from", "model.type", "data.augment"]),
)
def test_any_override_parses_or_gives_our_error(text, key):
    try:
        assert load_config(ROOT / "configs/demo.yaml", [f"{key}={text}"]).stages
    except DFKerasError as error:
        assert "demo.yaml" in str(error)


def test_paths_on_the_command_line_are_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    data = read(tmp_path, BASE, "data.src=take #1: [a]").stages[0].data
    assert (data.src, data.dst) == (str(tmp_path / "elsewhere/take #1: [a]"), str(tmp_path / "b"))


def test_the_resolved_config_means_the_same(tmp_path):
    config = read(tmp_path, BASE, "preset=deepfacelab", "stages=[{at: 9, optimizer: {lr_dropout: 0.7}}]")
    assert [stage.optimizer.schedule for stage in config.stages] == ["constant", "cycle"]
    assert parse_config(config.to_dict(), config.output) == config
    assert parse_config(config.given) == config


@pytest.mark.parametrize("family", FAMILIES)
def test_examples_and_templates_are_valid(family, tmp_path):
    assert load_config(ROOT / f"configs/{family}.yaml").stages[0].family == family
    assert read(tmp_path, commented_config(family)).stages[0].family == family
    for text in (commented_config(family), (ROOT / f"configs/{family}.yaml").read_text()):
        SCHEMA.validate(parse_yaml(text))
        assert not SCHEMA.is_valid(parse_yaml(text.replace("  type:", "  widht: 3\n  type:")))


def test_an_installed_package_holds_the_same_demo(tmp_path):
    assert read(tmp_path, cli("init", "demo").stdout).stages == load_config(ROOT / "configs/demo.yaml").stages


def test_mistakes_are_found_before_tensorflow_loads(tmp_path):
    read(tmp_path)
    script = "import sys, dfkeras\ntry: dfkeras.fit('shot.yaml')\n"
    script += "except dfkeras.DFKerasError as e: print(e, 'tensorflow' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert printed == f"data.src: {tmp_path / 'a'} does not exist. False\n"
    failed = cli("fit", tmp_path / "shot.yaml", "train.stpes=[red]")
    assert (failed.returncode, "Traceback" in failed.stderr, "['red']" in failed.stderr) == (1, False, True)

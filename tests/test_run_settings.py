"""A run knows what the user said, what followed from it, and what data it learnt from."""

import logging
import shutil
from pathlib import Path

import keras
import pytest
from helpers import ROOT, close, rows, saved, steps, tiny_config
from line import CONFIG, KERNEL, make_project, slope_of

import dfkeras
from dfkeras import DFKerasError
from dfkeras.checkpoints.keeper import read_rollbacks
from dfkeras.config import load_config, parse_config
from dfkeras.config.fixed import refuse_changed_networks
from dfkeras.config.given import Given
from dfkeras.runs.content import content_of
from dfkeras.runs.folder import RunFolder


def stored(config):
    """The run folder of a config, as `fit` writes it."""
    RunFolder(config.output).write_config(config, Given.of(config))
    return config.output


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.parametrize("in_file", ["drawn:copper", "slope.txt"])
def test_a_forgotten_override_does_not_change_the_data(project, in_file):
    edit("line.yaml", "slope.txt", f'"{in_file}"')
    Path("real.txt").write_text("3")
    dfkeras.fit("line.yaml", "data.slope=real.txt")
    with pytest.raises(DFKerasError, match=r"has learnt from data\.slope=.*real\.txt"):
        dfkeras.fit("line.yaml", "train.steps=40")
    assert steps("run") == [0, 20]
    close(slope_of(dfkeras.fit("run", "train.steps=80")), 3, 0.01)


@pytest.mark.parametrize("how", ["override", "edit"])
def test_an_extended_run_goes_on_learning(project, how):
    dfkeras.fit("line.yaml", "optimizer.schedule=linear", "optimizer.learning_rate=0.01")
    before = saved("run")[KERNEL].item()
    if how == "edit":
        edit("run/config.yaml", "  steps: 20", "  steps: 40")
    dfkeras.fit("run", *(["train.steps=40"] if how == "override" else []))
    assert saved("run")[KERNEL].item() > before + 0.05
    assert load_config("run").stages[0].optimizer.schedule_steps == 40


def test_a_typed_schedule_is_not_stretched_nor_trained_past(project):
    dfkeras.fit("line.yaml", "optimizer.schedule=cosine", "optimizer.schedule_steps=20")
    with pytest.raises(DFKerasError, match="20 steps would train at a rate of zero"):
        dfkeras.fit("run", "train.steps=40")
    dfkeras.fit("run", "train.steps=40", "optimizer.schedule_steps=null")
    assert load_config("run", ["train.steps=90"]).stages[0].optimizer.schedule_steps == 90


@pytest.mark.parametrize("has_record", [True, False])
def test_what_followed_from_a_setting_changes_with_it(tmp_path, has_record):
    values = tiny_config(tmp_path) | {"preset": "deepfacelab", "optimizer": {"lr_dropout": 0.7}}
    run = stored(parse_config(values))
    if not has_record:
        (run / "given.json").unlink()
    assert load_config(run).stages == parse_config(values).stages
    assert load_config(run, ["optimizer.lr_dropout=0"]).stages[0].optimizer.schedule == "constant"
    (stage,) = load_config(run, ["preset=default"]).stages
    assert (stage.optimizer.name, stage.optimizer.lr_dropout, stage.model.center_input) == ("spectral", 0.7, False)


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "configs").glob("*.yaml")))
def test_a_run_reads_back_as_its_config(name, tmp_path):
    overrides = [f"output={tmp_path}"]
    run = stored(load_config(ROOT / "configs" / name, overrides))
    longer = [*overrides, "train.steps=333333"]
    assert load_config(run, longer) == load_config(ROOT / "configs" / name, longer)


def test_an_override_holds_through_the_stages():
    overrides = ["model.gan_power=0.01", "model.random_warp=true", "optimizer={lr_dropout: 0}"]
    stage, _ = load_config(ROOT / "configs/saehd.yaml", overrides).stage_at(90_000)
    assert (stage.model.gan_power, stage.model.random_warp, stage.optimizer.lr_dropout) == (0.01, True, 0)


@pytest.mark.parametrize(("name", "start"), [("spectral", 70_000), ("adam", 0)])
def test_the_schedule_of_a_stage_begins_with_it(name, start):
    stages = f"stages=[{{at: 70000, optimizer: {{schedule: cosine, name: {name}}}}}, {{at: 80000}}]"
    for stage in load_config(ROOT / "configs/saehd.yaml", [stages]).stages[1:]:
        assert (stage.optimizer.schedule_start, stage.optimizer.schedule_steps) == (start, 30_000)


def test_new_data_under_the_same_path_is_no_collapse(project):
    dfkeras.fit("line.yaml", "train.steps=60", "optimizer.average_decay=0.999")
    Path("slope.txt").write_text("9")
    dfkeras.fit("run", "train.steps=120", "optimizer.learning_rate=0.005", "train.save_every=10")
    assert read_rollbacks(project / "run/checkpoints") == []
    assert {60, 120} <= set(steps("run"))
    assert [int(row["step"]) for row in rows("run")] == list(range(5, 121, 5))
    assert saved("run")["optimizers/main/WeightAveraging/count"] == 60  # the average began again


def test_paths_follow_a_copied_or_moved_project(project, tmp_path, caplog):
    caplog.set_level(logging.INFO, "dfkeras")
    dfkeras.fit("line.yaml")
    copy = shutil.copytree(project, tmp_path / "copy")
    assert load_config(copy / "run").stages[0].data.slope == str(copy / "slope.txt")
    alone = shutil.copytree(project / "run", tmp_path / "deep/er/run")
    assert load_config(alone).stages[0].data.slope == str(project / "slope.txt")
    moved = project.rename(tmp_path / "moved")
    dfkeras.fit(moved / "run", "train.steps=22")
    assert steps(moved / "run")[-1] == 22
    assert "Changed data" not in caplog.text


def test_content_is_that_of_the_files_that_are_read(tmp_path):
    def digest(folder):
        values = tiny_config(tmp_path / "run") | {"data": {"src": str(folder), "dst": "drawn:slate"}}
        return content_of(parse_config(values).stages[0], tmp_path / "run", {})["data.src"]["digest"]

    (tmp_path / "a/merged").mkdir(parents=True)
    (tmp_path / "a/1.jpg").write_bytes(b"one")
    first = digest(tmp_path / "a")
    for name in ("merged/1.png", "notes.txt", ".DS_Store"):
        (tmp_path / "a" / name).write_bytes(b"other")
    assert digest((tmp_path / "a").rename(tmp_path / "b")) == first
    (tmp_path / "b/1.jpg").write_bytes(b"two")
    assert digest(tmp_path / "b") != first


def test_init_from_is_applied_or_refused(project):
    source = slope_of(dfkeras.fit("line.yaml", "output=source"))
    dfkeras.fit("line.yaml", "train.steps=0")
    dfkeras.fit("run", "init_from=source", "train.steps=1", "optimizer.learning_rate=1e-9")
    close(saved("run")[KERNEL], source, 1e-6)
    shutil.rmtree("source")
    dfkeras.fit("run", "train.steps=2")
    dfkeras.fit("line.yaml", "output=other", "train.steps=1")
    with pytest.raises(DFKerasError, match="began with others"):
        dfkeras.fit("other", "init_from=run", "train.steps=2")
    with pytest.raises(DFKerasError, match="began with others"):
        dfkeras.fit("run", "init_from=other", "train.steps=3")


def test_pretrained_weights_do_not_replace_those_of_init_from(project, monkeypatch):
    source = slope_of(dfkeras.fit("line.yaml", "output=source"))
    dfkeras.fit("line.yaml", "init_from=source", "train.steps=0")
    shutil.rmtree("source")
    monkeypatch.setattr("line.Line.load_first_weights", lambda model: model.network.weights[0].assign([[7.0]]))
    close(slope_of(dfkeras.fit("run", "train.steps=1", "optimizer.learning_rate=1e-9")), source, 1e-6)


@pytest.mark.parametrize(
    ("change", "network", "is_refused"),
    [
        ({"architecture": "liae-d"}, "encoder", True),
        ({"architecture": "liae-d"}, "inter_b", True),
        ({"architecture": "liae-udc"}, "decoder", True),
        ({"center_input": False}, "encoder", True),
        ({"center_input": False}, "decoder", False),
        ({"architecture": "df-ud", "face_type": "wf", "d_dims": 2}, "encoder", False),
    ],
)
def test_weights_move_only_where_they_mean_the_same(change, network, is_refused):
    trained = parse_config(tiny_config("run")).stages[0].to_dict()["model"]
    if is_refused:
        with pytest.raises(DFKerasError, match=f"{network} would be misread"):
            refuse_changed_networks(trained, trained | change, [network])
    else:
        assert refuse_changed_networks(trained, trained | change, [network]) is None


def test_a_new_word_leaves_the_vocabulary_of_a_run_alone(tmp_path):
    values = tiny_config("run", "retrieval") | {"data": {"triples": str(tmp_path / "triples.csv")}}
    (tmp_path / "triples.csv").write_text("source,text,target\na.png,smile,b.png\n")
    trained = parse_config(values).stages[0].to_dict()["model"]
    (tmp_path / "triples.csv").write_text("source,text,target\na.png,smile broadly,b.png\n")
    assert parse_config(values, trained=trained).stages[0].model.vocabulary == "smile"


@pytest.mark.parametrize(
    ("family", "key"),
    [("fanseg", "model.pretrained_encoder"), ("retrieval", "model.pretrained_backbone"), ("unit", "data.kid_network")],
)
def test_a_pretrained_file_is_relative_to_the_config(family, key, tmp_path):
    section, name = key.split(".")
    for typed, meant in (("nets/a.safetensors", str(tmp_path / "nets/a.safetensors")), ("timm/x.in1k", "timm/x.in1k")):
        values = tiny_config("run", family)
        values[section] = values[section] | {name: typed}
        config = parse_config(values, tmp_path)
        assert config.stages[0].to_dict()[section][name] == meant
        assert load_config(stored(config)).stages == config.stages


@pytest.mark.parametrize("name", ["0010", "007", "010_020", "2027-01-04", "1.10", "0x1F", "1e3"])
def test_a_name_that_looks_like_a_number_is_kept(project, name):
    Path("line.yaml").write_text(CONFIG.replace("output: run", f"output: {name}").replace("slope.txt", name))
    config = load_config("line.yaml")
    assert (config.output.name, config.stages[0].data.slope) == (name, str(project / name))
    assert load_config(ROOT / "configs/xseg.yaml", [f"data.images=[{name}]"]).stages[0].data.images == [
        str(project / name)
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("output: run", r'output: "runs\new"', "single quotes"), ("steps: 20", "steps: 100.000", "write 100000")],
)
def test_a_value_that_would_be_misread_is_refused(project, old, new, words):
    edit("line.yaml", old, new)
    with pytest.raises(DFKerasError, match=words):
        load_config("line.yaml")


def test_a_checkpoint_is_enough_for_every_command(project, tmp_path):
    dfkeras.fit("line.yaml", "train.save_every=10")
    earlier = project / "run/checkpoints/step-000000010.npz"
    assert dfkeras.evaluate(earlier)["step"] == 10
    for name in ("config.yaml", "given.json"):
        (project / "run" / name).unlink()
    assert dfkeras.evaluate("run")["step"] == 20
    dfkeras.fit("run", "train.steps=22")
    assert load_config("run").stages[0].train.save_every == 10

    loose = shutil.copy(earlier, tmp_path / "good.npz")
    with pytest.raises(DFKerasError, match="is a run already"):
        dfkeras.fit(loose, "output=run")
    dfkeras.fit(loose, "output=branch")
    close(saved("branch")[KERNEL], dfkeras.load("run/checkpoints/step-000000020.npz").get_weights()[1], 0)


def test_going_back_to_a_checkpoint_sets_the_later_ones_aside(project):
    newest = slope_of(dfkeras.fit("line.yaml", "train.save_every=10"))
    dfkeras.fit("run/checkpoints/step-000000010.npz", "train.steps=15")
    assert steps("run")[-2:] == [10, 15]
    assert slope_of(dfkeras.load("run/checkpoints/step-000000020.undone")) == newest
    assert [row["step"] for row in rows("run")] == ["5", "10", "15"]
    assert "\n20," in Path("run/metrics.undone.csv").read_text()


@pytest.mark.parametrize("output", ["run", "branch"])
def test_repeating_a_command_that_names_a_checkpoint_continues(project, output):
    dfkeras.fit("line.yaml", "train.save_every=10")
    command = ["run/checkpoints/step-000000010.npz", f"output={output}", "optimizer.learning_rate=0.01"]
    dfkeras.fit(*command, "train.steps=33")
    dfkeras.fit(*command, "train.steps=35")
    assert steps(output)[-2:] == [33, 35]


def test_a_run_moved_into_another_project_does_not_take_its_data(project, tmp_path):
    dfkeras.fit("line.yaml")
    moved = Path("run").rename(make_project(tmp_path / "other", slope=5).with_name("old_run"))
    with pytest.raises(DFKerasError, match="This run has moved"):
        dfkeras.fit(moved, "train.steps=60")
    close(slope_of(dfkeras.fit(moved, "train.steps=60", "data.slope=slope.txt")), 1, 0.01)


def test_an_override_does_not_erase_a_planned_change_of_data(project):
    Path("line.yaml").write_text(CONFIG + "stages: [{at: 9, data: {slope: later.txt}}]")
    with pytest.raises(DFKerasError, match="changes at the stage at 9"):
        load_config("line.yaml", ["data.slope=moved.txt"])


def test_a_scripts_model_is_taken_like_a_run(project):
    model = dfkeras.fit("line.yaml", "optimizer.average_decay=0.9", "output=source")
    model.save("line.keras")
    checkpoint = dfkeras.callbacks.Checkpoint("from_script")
    model.fit(model.samples(load_config("source").stages[0].data, 0).dataset(2), epochs=0, callbacks=[checkpoint])
    for source in (model, "line.keras", "from_script"):
        assert slope_of(dfkeras.load(source)) == slope_of(dfkeras.load("source"))
        assert dfkeras.evaluate(source, "data.slope=slope.txt") == dfkeras.evaluate("source")
    fitted = dfkeras.fit("line.keras", "data.slope=slope.txt", "output=next", "train.steps=0")
    assert slope_of(fitted) == slope_of(model)
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save("plain.keras")
    with pytest.raises(DFKerasError, match="which dfkeras model"):
        dfkeras.load("plain.keras")


def test_a_run_does_not_write_into_its_data(tmp_path):
    config = make_project(tmp_path)
    with pytest.raises(DFKerasError, match=r"would write into data\.slope"):
        dfkeras.fit(config, f"data.slope={tmp_path}", f"output={tmp_path}")

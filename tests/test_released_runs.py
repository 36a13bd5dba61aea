"""Runs stored by release 0.1.0 (config 1, checkpoint 1) go on as they did then.

released/FAMILY.zip is `tiny_config(steps=6, log_every=1)` as that release trained it. For every family,
released/next_steps.json has the losses of steps 7 to 11 and a digest of the checkpoint's keys.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from helpers import rows, saved, steps, tiny_config

import dfkeras
from dfkeras.checkpoints.changes import Changes
from dfkeras.config import load_config

RELEASED = Path(__file__).parent / "released"
EXPECTED = json.loads((RELEASED / "next_steps.json").read_bytes())


def assert_as_released(run, family):
    assert [float(row["loss"]) for row in rows(run)[6:]] == pytest.approx(EXPECTED[family]["losses"], rel=2e-3)
    assert hashlib.sha256(" ".join(sorted(saved(run))).encode()).hexdigest()[:16] == EXPECTED[family]["keys"]


@pytest.mark.parametrize("family", ["cyclegan", "dcgan", "progressive", "retrieval"])
def test_a_stored_run_opens_and_continues(family, tmp_path):
    shutil.unpack_archive(RELEASED / f"{family}.zip", tmp_path)
    assert int(dfkeras.load(tmp_path).step.numpy()) == 6
    stored = saved(tmp_path).notes
    dfkeras.fit(tmp_path, "train.steps=11", "train.save_every=1", "train.eager=true")
    assert_as_released(tmp_path, family)
    assert steps(tmp_path)[0] == 6  # nothing says what it learnt from or how good it is, so it stays
    assert not Changes.between(stored, saved(tmp_path).notes).scores_compare


@pytest.mark.slow
@pytest.mark.parametrize("family", EXPECTED)
def test_a_new_run_trains_the_same(family, tmp_path):
    dfkeras.fit(tiny_config(tmp_path, family, steps=11, log_every=1))
    assert_as_released(tmp_path, family)


@pytest.mark.parametrize(("stored", "stretched"), [(6, 12), (50, 50)])
def test_a_stored_schedule_that_fell_to_the_last_step_is_stretched(tmp_path, stored, stretched):
    shutil.unpack_archive(RELEASED / "dcgan.zip", tmp_path)
    text = (tmp_path / "config.yaml").read_text()
    text = text.replace("schedule: constant", "schedule: linear")
    (tmp_path / "config.yaml").write_text(text.replace("schedule_steps: null", f"schedule_steps: {stored}"))
    assert load_config(tmp_path, ["train.steps=12"]).stages[0].optimizer.schedule_steps == stretched

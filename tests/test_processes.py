"""Real processes, killed, starved and split over workers. The long ones are marked slow."""

import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from helpers import COMMAND, assert_same_state, cli, rows, saved, tiny_config, wait_until

from dfkeras.checkpoints import CheckpointFolder
from dfkeras.checkpoints.keeper import read_rollbacks
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.faces.packs import write_pak


@pytest.fixture
def start():
    processes = []

    def start(*arguments, **options):
        processes.append(
            subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def config_file(tmp_path, **train):
    (tmp_path / "config.json").write_text(json.dumps(tiny_config(tmp_path / "run", **train)))
    return tmp_path / "config.json"


def newest_step(run):
    return max(CheckpointFolder(run / "checkpoints").steps(), default=0)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_killed_runs_end_bit_for_bit_like_an_unbroken_one(tmp_path, start, kills):
    config, run, rng = (config_file(tmp_path, steps=40 + 20 * kills, save_every=3), tmp_path / "run", random.Random(0))
    settings = ("optimizer.lr_dropout=0.5", "train.validate_every=20")
    unbroken = start("fit", config, *settings, f"output={tmp_path / 'unbroken'}")
    cut_saves = 0
    for kill in range(kills):
        process, goal = start("fit", config, *settings), newest_step(run) + rng.randint(1, 9)
        wait_until(lambda goal=goal: newest_step(run) >= goal, process)
        if kill % 2:
            time.sleep(rng.uniform(0, 0.1))
        else:
            wait_until(lambda: any((run / "checkpoints").glob(".partial-*")), process)
        process.kill()
        process.wait()
        cut_saves += any((run / "checkpoints").glob(".partial-*"))
    assert cut_saves
    finished = cli("fit", config, *settings)
    assert finished.returncode == unbroken.wait() == 0
    assert not any(noise in finished.stderr.lower() for noise in ("warning", "tensorflow", "absl"))
    assert_same_state(run, tmp_path / "unbroken")
    assert rows(run) == rows(tmp_path / "unbroken")


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_saves_the_last_step(tmp_path, start, number):
    process = start("fit", config_file(tmp_path, steps=100_000, log_every=1))
    wait_until((tmp_path / "run/metrics.csv").exists, process)
    process.send_signal(number)
    assert process.wait(120) == 128 + number
    assert saved(tmp_path / "run").step == int(rows(tmp_path / "run")[-1]["step"])


def test_a_full_disk_leaves_what_was_there(swap_run, tmp_path):
    run = shutil.copytree(swap_run, tmp_path / "run")
    limit = saved(run).path.stat().st_size // 2
    result = cli(
        "fit",
        run,
        "train.steps=30",
        "train.save_every=4",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert result.returncode == 1
    assert "Training goes on" in result.stderr
    assert "Step 30 could not be saved" in result.stderr
    assert_same_state(run, swap_run)
    assert not list(run.rglob(".partial-*"))


SABOTAGE = """
import sys, keras, dfkeras
class Sabotage(keras.callbacks.Callback):
    steps = 0
    def on_train_batch_end(self, batch, logs):
        self.steps += 1
        if self.steps in (150, 155):
            self.model.optimizer.learning_rate = 1.0 if self.steps == 150 else 1e-3
        if self.steps == 260:
            bias = self.model.decoder.weights[-1]
            bias.assign(bias * float("nan"))
dfkeras.fit(sys.argv[1], callbacks=[Sabotage()])
"""


def test_a_thousandfold_rate_and_a_nan_are_rolled_back(tmp_path):
    config = config_file(tmp_path, steps=260, save_every=20, log_every=10)
    result = subprocess.run([sys.executable, "-c", SABOTAGE, config], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(read_rollbacks(tmp_path / "run/checkpoints")) == 2
    logged = rows(tmp_path / "run")
    assert [int(row["step"]) for row in logged] == list(range(10, 261, 10))
    assert float(logged[-1]["loss"]) < min(float(row["loss"]) for row in logged[:8])


def workers(start, *arguments):
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    tasks = ({"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1))
    return [start(*arguments, env=os.environ | {"TF_CONFIG": json.dumps(task)}) for task in tasks]


def test_two_workers_match_one_process_and_recover_from_losing_one(tmp_path, start):
    run = tmp_path / "run"
    smooth = ("optimizer.name=sgd", "optimizer.lr_dropout=0.5", "train.worker_timeout=90")
    arguments = ("fit", config_file(tmp_path, steps=40, save_every=5, batch_size=4), *smooth)
    chief, other = workers(start, *arguments)
    wait_until(lambda: newest_step(run) >= 5, chief)
    other.kill()
    assert chief.wait(200) == 1
    assert "Lost contact with another worker" in chief.stderr.read()
    assert newest_step(run) < 40
    for process in [*workers(start, *arguments), start(*arguments, f"output={tmp_path / 'alone'}")]:
        assert process.wait(280) == 0, process.stderr.read()
    assert_same_state(run, tmp_path / "alone", 1e-5)
    np.testing.assert_allclose(
        *([float(row["loss"]) for row in rows(each)] for each in (run, tmp_path / "alone")), 1e-4
    )


@pytest.mark.slow
def test_memory_stays_flat_over_5000_steps_on_50000_faces(tmp_path, start):
    write_pak(tmp_path / "many.pak", list(drawn_faceset("copper", 64)[:50]) * 1000)
    config = config_file(tmp_path, steps=5000, save_every=250, log_every=10)
    process, sizes = start("fit", config, f"data.src={tmp_path / 'many.pak'}", "data.cache_mb=8"), []
    for step in (1000, 4750):
        while newest_step(tmp_path / "run") < step and process.poll() is None:
            time.sleep(0.5)
        sizes.append(psutil.Process(process.pid).memory_info().rss / 2**20)
    print(f"resident MB at steps 1000 and 4750: {sizes}")
    assert process.wait(120) == 0
    assert sizes[1] < 1.05 * sizes[0]

"""Random sequences of what users do to a run. None may lose its best or its newest sound weights.

Each `fit` is a real process, so that kills and hang-ups are real. It keeps a journal outside the project, and the
test works out from that alone, and from the formula of the family, what must still be on disk.
"""

import errno
import json
import math
import multiprocessing
import os
import random
import shutil
import signal
import sys
import types
from pathlib import Path

import keras
import numpy as np
import pytest
from line import KERNEL, make_project

import dfkeras
from dfkeras.checkpoints import CheckpointFolder, open_results, store

FAILED, REFUSED = 1, 2


def fit_in_process(project, arguments, journal, mishap, after_steps, room):
    """Runs in a child. The disk has room for the run's checkpoints to take up `room` bytes."""
    os.chdir(project)
    os.environ["DFKERAS_CACHE"] = str(journal.with_name("cache"))
    taken = []

    def note(event, **facts):
        with journal.open("a") as file:
            file.write(json.dumps({"event": event} | facts) + "\n")

    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            example = self.model.last_batch()
            slope = round((example["y"] / example["x"]).numpy()[0].item(), 3)
            step, weight = int(self.model.step.numpy()), self.model.network.weights[0].numpy().item()
            taken.append([slope, self.model.settings.floor])
            note("step", step=step, weight=weight, task=taken[-1])
            if len(taken) == after_steps and mishap == "crash":
                raise RuntimeError("the user's own callback failed")
            if len(taken) == after_steps and mishap:
                os.kill(os.getpid(), getattr(signal, mishap))

    def free(folder):
        return room - sum(path.stat().st_size for path in Path(folder).glob("step-*"))

    def write_checkpoint(path, step, arrays, notes, write=store.write_checkpoint):
        size = journal.with_suffix(".npz")
        write(size, step, arrays, notes)
        if Path(project) in path.parents and size.stat().st_size > free(path.parent):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, step, arrays, notes)
        if step:
            note("save", step=step, weight=np.asarray(arrays[KERNEL]).item())

    store.write_checkpoint = write_checkpoint
    shutil.disk_usage = lambda folder: types.SimpleNamespace(free=max(free(folder), 0))
    try:
        dfkeras.fit(*arguments, callbacks=[Watcher()])
    except dfkeras.runs.Interrupted:
        pass
    except (dfkeras.DFKerasError, RuntimeError) as error:
        note("error", message=str(error))
        sys.exit(FAILED if taken else REFUSED)


def val_loss(weight, task):
    slope, floor = task
    return (weight - slope) ** 2 + floor


class User:
    def __init__(self, folder, seed, processes):
        self.folder, self.rng, self.processes = folder, random.Random(seed), processes
        self.project = make_project(folder / "project").parent
        self.journal = folder / "journal"
        self.journal.touch()
        self.total, self.slope, self.done = 0, 1, []

    def act(self):
        action = self.rng.choice(
            ["extend"] * 2 + ["fit", "override", "data", "stage", "move", "kill", "hang up", "crash", "fill"]
        )
        action = action if self.done else "fit"
        overrides, mishap, room = [], None, math.inf
        if action == "override":
            rates = [f"optimizer.learning_rate={rate}" for rate in (0.01, 0.05, 0.85, 5)]
            others = ["model.floor=0.02", "model.floor=1", "data.cache_mb=7", "optimizer.schedule=linear"]
            overrides = [self.rng.choice(rates), self.rng.choice([*others, "data.slope=drawn:copper"])]
        elif action == "data":
            self.slope = self.rng.choice([slope for slope in (1, 1.5, -2, 6) if slope != self.slope])
            (self.project / "slope.txt").write_text(str(self.slope))
        elif action == "move":
            old, self.project = self.project, self.folder / f"project{len(self.done)}"
            shutil.copytree(old, self.project)
            shutil.rmtree(old / "run")
            (old / "slope.txt").write_text("99")
        elif action == "stage":
            change = self.rng.choice(["model: {floor: 0.5}", "optimizer: {learning_rate: 0.9}"])
            at = open_results(self.project / "run", newest=True).step + self.rng.randint(1, 9)
            overrides = [f"stages=[{{at: {at}, {change}}}]"]
        elif action == "fill":
            sizes = [path.stat().st_size for path in self.project.glob("run/checkpoints/step-*")]
            room = sum(sizes) + self.rng.choice([0, 0.5, -0.5]) * max(sizes)
        elif action in ("kill", "hang up", "crash"):
            mishap = {"kill": "SIGKILL", "hang up": "SIGHUP", "crash": "crash"}[action]

        self.total += self.rng.randint(5, 60)
        overrides += [f"train.steps={self.total}", f"train.save_every={self.rng.choice([3, 10, 1000])}"]
        arguments = ["line.yaml" if action == "fit" else "run", *overrides, "train.keep_checkpoints=2"]
        self.done.append((action, arguments, room))
        events_before = len(self.events())
        process = self.processes.Process(
            target=fit_in_process, args=(self.project, arguments, self.journal, mishap, self.rng.randint(1, 30), room)
        )
        process.start()
        process.join()
        self.check(action, arguments, process.exitcode, self.events()[events_before:])

    def events(self):
        return [json.loads(line) for line in self.journal.read_text().splitlines()]

    def check(self, action, arguments, status, new_events):
        story = f"{self.done}\n{new_events[-2:]}"
        errors = "".join(event["message"] for event in new_events if event["event"] == "error")
        assert status in (0, FAILED, REFUSED, -signal.SIGKILL), story
        assert (status == REFUSED) == ("data.slope=drawn:copper" in arguments), story
        if status == FAILED:
            assert any(cause in errors for cause in ("own callback", "No space", "The loss went", "finite")), story

        files = [*self.project.glob("run/checkpoints/step-*"), *self.folder.glob("cache/rescued/*/*.npz")]
        on_disk = {(state.step, state[KERNEL].item()) for state in map(open_results, files)}
        taken = [event for event in new_events if event["event"] == "step"]
        assert all(event["task"][0] == self.slope for event in taken), story
        is_sound = bool(taken) and math.isfinite(taken[-1]["weight"]) and "The loss went" not in errors
        if is_sound and status != -signal.SIGKILL:
            assert (taken[-1]["step"], taken[-1]["weight"]) in on_disk, story

        tasks = self.saves_by_task()
        for task, saves in tasks:
            kept = [val_loss(weight, task) for step, weight in saves if (step, weight) in on_disk]
            assert min(kept, default=math.inf) <= min(val_loss(weight, task) for _, weight in saves) * (1 + 1e-5), story
            assert saves[-1] in on_disk, story

        # Results never come from weights much worse than the best that the run still counts as its own.
        folder = CheckpointFolder(self.project / "run/checkpoints")
        live = {(step, open_results(folder.path(step))[KERNEL].item()) for step in folder.steps()}
        for task, saves in tasks[-1:]:
            if max(live) in saves:
                used = val_loss(open_results(self.project / "run")[KERNEL].item(), task)
                assert used <= 1.301 * min(val_loss(weight, task) for _, weight in live.intersection(saves)), story

    def saves_by_task(self):
        """Every checkpoint that was ever written, grouped by the data and model that were trained in a row."""
        task_of, tasks = {}, []
        for event in self.events():
            if event["event"] == "step":
                task_of[event["step"], event["weight"]] = event["task"]
                if tasks and tasks[-1][1][0][0] >= event["step"]:  # a change that was rolled back whole never happened
                    tasks.pop()
            elif event["event"] == "save":
                task = task_of[event["step"], event["weight"]]
                if not tasks or tasks[-1][0] != task:
                    tasks.append((task, []))
                tasks[-1][1].append((event["step"], event["weight"]))
        return tasks


@pytest.fixture(scope="module")
def processes():
    """Forked from a server that has imported TensorFlow but not yet run it, so each starts at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dfkeras", "dfkeras.runs.training", "pytest"])
    return context


# Between them, the quick seeds take every action. 28 changes the data right after a rescued save.
SEEDS = [seed if seed in (0, 1, 28) else pytest.param(seed, marks=pytest.mark.slow) for seed in range(60)]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_loses_the_best_or_the_newest_weights(seed, processes, tmp_path):
    user = User(tmp_path, seed, processes)
    for _ in range(12):
        user.act()
    assert user.saves_by_task()

"""Printing, logs and reports can neither end a run nor lose what they held."""

import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import rows, steps, wait_until
from line import AtStep, fit_in_script

import dfkeras
from dfkeras import callbacks
from dfkeras.callbacks.table import Table

TEXT = "step,seconds,loss\n10,1.5,0.75\n20,2.5,0.5\n"
READABLE = {
    "CR": TEXT.replace("\n", "\r").encode(),
    "CRLF and BOM": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": TEXT.strip().encode(),
    "blank lines": TEXT.replace("\n", "\n\n").encode(),
    "cut short": TEXT.encode() + b"30,3\0\0",
}
UNREADABLE = {
    "semicolons": TEXT.replace(",", ";").replace(".", ",").encode(),
    "title": b"My run\n" + TEXT.encode(),
    "capital": TEXT.replace("step", "Step").encode(),
    "no header": TEXT.split("\n", 1)[1].encode(),
    "extra cell": TEXT.replace("0.75", "0.75,good").encode(),
    "UTF-16": TEXT.encode("utf-16"),
    "cp1252": TEXT.replace("loss", "qualité").encode("cp1252"),
    "decimal commas": TEXT.replace("0.75", '"0,75"').encode(),
    "extra cell, no last newline": (TEXT.strip() + ",good").encode(),
}


def add_a_row(folder, content):
    (folder / "metrics.csv").write_bytes(content)
    table = Table(folder / "metrics.csv", ["step", "seconds", "loss"])
    table.continue_after(20)
    table.append({"step": 30, "seconds": 3, "loss": 0.25})
    return [(row["step"], row["loss"]) for row in rows(folder)]


@pytest.mark.parametrize("form", READABLE)
def test_a_log_that_can_be_read_goes_on(tmp_path, form):
    assert add_a_row(tmp_path, READABLE[form]) == [("10", "0.75"), ("20", "0.5"), ("30", "0.25")]


@pytest.mark.parametrize("form", UNREADABLE)
def test_any_other_is_set_aside_untouched(tmp_path, form):
    for name in ("metrics.unreadable.csv", "metrics.unreadable.2.csv"):
        assert add_a_row(tmp_path, UNREADABLE[form]) == [("30", "0.25")]
        assert (tmp_path / name).read_bytes() == UNREADABLE[form]


def test_files_spoilt_in_mid_run_do_not_end_it(project):
    def spoil(_):
        with Path("run/config.yaml").open("ab") as file:
            file.write(b"# Zo\xeb\n")
        Path("run/metrics.csv").unlink()
        os.mkfifo("run/metrics.csv")
        for name in ("epochs.csv", "model.keras"):
            Path("run", name).mkdir()

    dfkeras.fit("line.yaml", "callbacks=[CSVLogger, ModelCheckpoint]", callbacks=[AtStep(7, spoil)])
    assert steps("run") == [0, 20]
    assert [row["step"] for row in rows("run")] == ["10", "15", "20"]
    assert "Step 20." in Path("run/report.html").read_text()


def test_a_preview_that_fails_is_only_a_warning(project, caplog):
    model = fit_in_script(callbacks.Preview("previews", every=10, pictures=lambda model: 1 / 0))
    assert int(model.step.numpy()) == 20
    assert "Could not write the preview of step 10: division by zero" in caplog.text


@pytest.mark.parametrize("log_first", [True, False])
def test_resuming_in_a_script_keeps_the_rows(project, log_first):
    for _ in range(2):
        chain = [callbacks.MetricsLog("metrics.csv"), callbacks.Checkpoint("checkpoints")]
        fit_in_script(*(chain if log_first else reversed(chain)))
    assert [row["step"] for row in rows(".")] == ["10", "20", "30", "40"]


def test_a_term_that_a_stage_adds_gets_its_own_column(project, monkeypatch):
    def loss_terms(model, batch, noise):
        error = (model.network(batch["x"]) - batch["y"])[:, 0] ** 2
        return {"main": {"error": error} | ({"added": 0 * error + 7} if model.settings.floor == 7 else {})}

    monkeypatch.setattr("line.Line.loss_terms", loss_terms)
    dfkeras.fit("line.yaml", "callbacks=[CSVLogger]", "stages=[{at: 10, model: {floor: 7}}]")
    with Path("run/epochs.csv").open() as file:
        first, second = csv.DictReader(file)
    assert (first["added"], float(second["added"])) == ("", 7)
    assert float(second["loss"]) == pytest.approx(7 + float(second["error"]))


NOISY_FIT = """
import sys, keras, dfkeras
noisy = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: print("x" * 50_000, flush=True))
started = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: open(f"epoch{epoch}", "w").close())
try:
    dfkeras.fit("line.yaml", f"train.steps={sys.argv[1]}", callbacks=[noisy, started])
except dfkeras.runs.Interrupted:
    sys.exit(130)
"""


@pytest.mark.parametrize("reader", ["never reads", "dies of the same Ctrl-C"])
def test_a_pipe_neither_blocks_nor_ends_a_run(project, reader):
    total = 20 if reader == "never reads" else 100_000
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", NOISY_FIT, str(total)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as process:
        try:
            if reader != "never reads":
                wait_until(Path("epoch0").exists, process)
                process.stdout.close()
                wait_until(Path("epoch5").exists, process)
                process.send_signal(signal.SIGINT)
            assert process.wait(120) == (0 if reader == "never reads" else 130)
        finally:
            process.kill()
    assert steps("run")[-1] >= min(total, 60)

import os
import shutil

import hypothesis
import pytest
from helpers import SHARED, tiny_config

import dfkeras
from dfkeras.faces import detector_models
from dfkeras.files import cache_folder
from dfkeras.progress import import_quietly

hypothesis.settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")
# The models are tiny and the tests run side by side, so more threads only get in each other's way.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
import_quietly("dfkeras.training.devices").split_processor(2)
REAL_CACHE = cache_folder()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["DFKERAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return SHARED / name


@pytest.fixture(scope="session")
def reference():
    return _shared("reference")


@pytest.fixture(scope="session")
def footage():
    return _shared("data")


@pytest.fixture(scope="session")
def face_models(_own_cache):
    """The detector, fetched at most once on this machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFKERAS_CACHE", str(REAL_CACHE))
        try:
            detector_models.model_bytes(detector_models.MESH)
        except dfkeras.DFKerasError as error:
            pytest.skip(str(error))
    if "DFKERAS_FACE_MODELS" not in os.environ:
        shutil.copytree(REAL_CACHE / "face-models", cache_folder() / "face-models", dirs_exist_ok=True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with line.yaml and its data. The run goes in `run`."""
    from line import make_project

    monkeypatch.chdir(make_project(tmp_path / "project").parent)
    return tmp_path / "project"


@pytest.fixture(scope="session")
def swap_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "<b>swap & co"
    dfkeras.fit(tiny_config(run, steps=20))
    return run


@pytest.fixture(scope="session")
def segmenter_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "segmenter"
    dfkeras.fit(tiny_config(run, "fanseg", steps=2), "optimizer.name=sgd")
    return run

import errno
import json

import joblib
import pytest
import sklearn.base
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import linserve
from linserve.cli import main
from tests.interop.samples import NUMBERS, houses, prices, usual_preprocessing

TABLE = houses()
PRICES = prices(TABLE)
ORIGINAL = make_pipeline(usual_preprocessing(), Ridge()).fit(TABLE, PRICES)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(ORIGINAL, "in.joblib")
    return lambda line: CliRunner().invoke(main, [*line.split(), "--store", "store"], catch_exceptions=False)


def test_an_import_is_an_ordinary_version(run):
    imported = run("import in.joblib --name houses --target price --json")
    assert imported.exit_code == 0
    assert json.loads(imported.stdout) == json.loads(run("show houses@1 --json").stdout)
    assert "ridge model of price" in run("show houses").stdout
    assert "houses" in run("list").stdout
    TABLE.assign(price=PRICES).to_csv("houses.csv", index=False)
    scored = json.loads(run("predict houses houses.csv --json").stdout)
    assert_allclose(scored["predictions"], ORIGINAL.predict(TABLE))
    measured = json.loads(run("evaluate houses houses.csv --json").stdout)
    assert measured["metrics"]["r2"] == pytest.approx(ORIGINAL.score(TABLE, PRICES))
    assert run("train houses.csv --name houses --append").exit_code == 2
    assert run("export houses -o out.joblib").exit_code == 0
    assert_allclose(joblib.load("out.joblib").predict(TABLE), scored["predictions"])


def test_another_servers_name_is_stored_as_its_urls_are_read(run):
    assert json.loads(run("import in.joblib --name Iris.Model --json").stdout)["name"] == "iris-model"


def test_an_export_comes_back_with_its_target(run):
    linserve.train(TABLE[NUMBERS].assign(price=PRICES).dropna(), target="price", store="store")
    run("export default -o out.joblib")
    back = json.loads(run("import out.joblib --json").stdout)
    assert (back["target"], back["version"], back["live"]) == ("price", 2, True)
    assert json.loads(run("import out.joblib --name other --target cost --json").stdout)["target"] == "cost"


def test_going_live_follows_the_rules_of_training(run):
    assert [run("import in.joblib").exit_code for _ in range(2)] == [0, 0]
    joblib.dump(Ridge().fit(TABLE[NUMBERS], PRICES), "narrow.joblib")
    held = run("import narrow.joblib")
    assert held.exit_code == 3
    assert "would break" in held.stderr
    assert run("import narrow.joblib --promote never").exit_code == 0
    assert linserve.Store("store").card("default").version == 2
    assert run("import narrow.joblib --promote always").exit_code == 0
    assert linserve.Store("store").card("default").version == 5


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("absent.joblib", "No such file"),
        (".", "Is a directory"),
        ("text.csv", "joblib.dump"),
        ("cut.joblib", "joblib.dump"),
        ("pca.joblib", "PCA cannot be imported"),
        ("in.joblib --name houses/2", "lower-case"),
    ],
)
def test_a_refused_import_stores_nothing(run, tmp_path, arguments, says):
    (tmp_path / "text.csv").write_text("a,b\n1,2\n")
    (tmp_path / "cut.joblib").write_bytes((tmp_path / "in.joblib").read_bytes()[:900])
    joblib.dump(make_pipeline(PCA(), Ridge()).fit(TABLE[NUMBERS], PRICES), "pca.joblib")
    result = run(f"import {arguments}")
    assert result.exit_code == 2
    assert says in result.stderr
    assert linserve.Store("store").names() == []


def test_a_file_from_another_release_gets_a_note(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.0")
        joblib.dump(ORIGINAL, "old.joblib")
    assert "written by scikit-learn '1.2.0'" in run("import old.joblib").stderr


def test_a_failed_export_leaves_the_earlier_file_as_it_was(run, tmp_path, monkeypatch):
    def fill_the_disk(value, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run("import in.joblib")
    (tmp_path / "out.joblib").write_text("earlier")
    assert run("export absent -o out.joblib").exit_code == 2
    assert run("export default -o absent/out.joblib").exit_code == 2
    monkeypatch.setattr(joblib, "dump", fill_the_disk)
    assert "No space left" in run("export default -o out.joblib").stderr
    assert (tmp_path / "out.joblib").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.joblib", "out.joblib", "store"]

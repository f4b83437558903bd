import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from competitions.home_credit import wiring
from competitions.home_credit.wiring import CONFIG, ID
from foldstack.competitions.home_credit import stand_in

CHILDREN = CONFIG["tables"]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_files_have_the_official_names_headers_and_number_forms(stand_in_folder, real_data):
    official = real_data / "home_credit" / "unlinked_1500"
    names = sorted(file.name for file in official.iterdir())
    assert sorted(file.name for file in stand_in_folder.iterdir()) == names
    for name in names:
        ours, theirs = (
            pl.scan_csv(folder / name, infer_schema_length=5000).collect_schema()
            for folder in (stand_in_folder, official)
        )
        assert list(ours.items()) == list(theirs.items())
        if name == CONFIG["train"]:
            assert dict(wiring.SCHEMAS["rows"]).items() <= dict(theirs).items()


def test_the_application_has_the_official_size_label_rate_and_quirks(stand_in_folder):
    file = stand_in_folder / CONFIG["train"]
    train = pl.read_csv(file)
    assert train.height == pytest.approx(0.015 * 307_511, abs=1)
    assert train["TARGET"].mean() == pytest.approx(0.081, abs=0.01)
    retired = train["DAYS_EMPLOYED"] == 365243
    assert retired.mean() == pytest.approx(0.18, abs=0.02)
    assert retired.equals(train["ORGANIZATION_TYPE"] == "XNA")
    assert train.null_count().sum_horizontal().item() / train.height / 122 == pytest.approx(
        0.244, abs=0.01
    )
    assert ',"Spouse, partner",' in file.read_text()


def test_tables_written_in_chunks_join(tmp_path, monkeypatch):
    monkeypatch.setattr(stand_in, "CHUNK_APPLICANTS", 178)  # leaves one for the last chunk
    stand_in.write(tmp_path, scale=0.001)
    _, tables = wiring.read(tmp_path)
    files = (CONFIG["test"], "sample_submission.csv")
    test, sample = (pl.read_csv(tmp_path / file)[ID] for file in files)
    assert sample.equals(test)
    applicants = pl.concat([tables["rows"][ID], test]).to_frame()
    links = [(name, applicants, [ID]) for name in ("bureau", "previous")]
    links += [("bureau_balance", tables["bureau"], ["SK_ID_BUREAU"])]
    links += [
        (name, tables["previous"], ["SK_ID_PREV", ID]) for name in ("pos", "instalments", "cards")
    ]
    for name, parent, keys in links:
        assert parent[keys[0]].is_unique().all()
        assert 0 < tables[name].join(parent, on=keys, how="semi").height == tables[name].height


def test_the_seed_alone_decides_the_files(tmp_path):
    written = []
    for seed in (1, 1, 2):
        stand_in.write(tmp_path, scale=0.0002, seed=seed)
        written.append(contents(tmp_path))
    assert written[0] == written[1] != written[2]


@pytest.fixture(scope="module")
def labelled_tables(tmp_path_factory):
    """Half of these applicants default, so that an AUC is within about 0.01 on few of them."""
    folder = tmp_path_factory.mktemp("balanced")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_in, "BASE_LOG_ODDS", 0)
        stand_in.write(folder, scale=0.04)
    return wiring.read(folder)


def auc_among_those_covered(features, labels):
    """Cross-validated AUC of a ridge on ranks, for applicants of whom the features say anything."""
    numbers = features.select(pl.selectors.numeric())
    covered = numbers.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    ranks = numbers.filter(covered).select((pl.all().rank() / pl.all().count()).fill_null(0.5))
    truth = labels.filter(covered).to_numpy()
    model = RidgeClassifier(alpha=3000)
    scores = cross_val_predict(model, ranks.to_numpy(), truth, cv=3, method="decision_function")
    return roc_auc_score(truth, scores)


@pytest.mark.parametrize("name", CHILDREN)
@pytest.mark.slow
def test_a_block_finds_its_tables_signal_only_through_the_right_link(labelled_tables, name):
    labels, tables = labelled_tables
    key = CHILDREN[name]["key"]
    ids = tables[name][key].unique().sort()
    wrong_ids = pl.col(key).replace_strict(ids, np.random.default_rng(0).permutation(ids))

    def auc(child):
        features = wiring.block(CHILDREN[name].get("parent", name), tables | {name: child})
        if name == "bureau_balance":
            features = features.select(pl.selectors.starts_with("bureau_balance"))
        elif name == "bureau":
            features = features.drop(pl.selectors.contains("balance", "late"))
        return auc_among_those_covered(features, labels)

    actual, by_chance = auc(tables[name]), auc(tables[name].with_columns(wrong_ids))
    assert by_chance < 0.535 < actual


def test_the_application_block_finds_its_signal(labelled_tables):
    labels, tables = labelled_tables
    assert auc_among_those_covered(wiring.block("application", tables), labels) > 0.62

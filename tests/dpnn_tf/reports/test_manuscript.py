"""Each number in manuscript/ is worked out again here, from predictions.csv and maps.npz."""

import datetime
import gzip
import re
import warnings
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from data_tools.base.findings import RefusalError
from data_tools.records.index import Flow
from dpnn_tf.reports.redraw import redraw
from dpnn_tf.study.comparison import compare_studies
from dpnn_tf.study.context import StudyContext
from dpnn_tf.study.maps import MapCollector
from dpnn_tf.study.statistics import RESAMPLES
from tests.dpnn_tf.reports.looking import FORMULA, MATHS
from tests.dpnn_tf.reports.saved_studies import GRID, save_rows

CLASSES = ["MSA", "PD", "PSP"]
COLUMNS = [f"p_{name}" for name in CLASSES]
CONTEXT = StudyContext(
    flow=Flow(rows=91, left_out={"another diagnosis": 7, "unreadable scan": 4}),
    unused_columns=("SECRET heading",),
    cuts={"age": (65,)},
    template="built-in",
    all_registered=True,
    masks_brain=True,
    quality_limits={},
    versions={"dpnn-tf": "9.8"},
)


def save(folder, method="paper", counts=(24, 30, 16), classes=CLASSES, sparse=False):
    """Ten people have a second scan, and seven more have other diagnoses."""
    people, noise = np.random.default_rng(0), np.random.default_rng(list(method.encode()))
    labels, rows, collector = people.permutation(np.repeat(range(3), counts)), [], MapCollector()
    for row in range(len(labels) + 17):
        person = row - len(labels) if len(labels) <= row < len(labels) + 10 else row
        label = labels[person % len(labels)]
        chances = noise.dirichlet(1 + 2.5 * np.eye(3)[label])
        covariates = {
            "age": round(people.normal(65, 8), 1),
            "sex": "FM"[person % 2],
            "scan_date": "2011-03-04" if row == person else "2013-05-06",
            "born": "04.03.1951",
            "record": f"SECRET-{person}",
        }
        if row % 9:
            covariates["duration"] = round(people.gamma(2, 1.5), 1)
        rows.append(
            {"subject": f"SECRET{person:03}", "path": f"SECRET/{row}.nii", "message": "SECRET"}
            | {"site": "SECRET clinic" if person < 2 else "AB"[person // 2 % 2]}
            | {"diagnosis": classes[label], "predicted": classes[chances.argmax()]}
            | {"status": "ok" if chances.max() > 0.55 else "indeterminate"}
            | {"fold": f"SECRET fold {person % 4}", "covariates": covariates}
            | {f"p_{name}": chance for name, chance in zip(classes, chances, strict=True)}
        )
        if row >= len(labels) + 10:
            rows[-1] |= {"role": "other", "diagnosis": "HC" if row % 7 else "SECRET disease"}
            continue
        volume = people.random(GRID.shape, np.float32) + 0.1
        if sparse:
            volume[6:] = 0
            volume[9, 9, 9] = row == 0
        collector.add(row, label, chances, volume)
    folder.mkdir(exist_ok=True)
    collector.maps(lambda v, *_: {"attribution": 2 * v, "projection": v.mean(0)[..., None]}).save(
        folder
    )
    return save_rows(folder, rows, classes, method, context=CONTEXT, equal_prior=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("SECRET")
    for method in ("paper", "bl2"):
        save(folder / method, method)
    compare_studies(folder, ["paper", "bl2"], CLASSES).write(folder / "comparison.json")
    redraw(folder, anonymous=False)
    return folder


@pytest.fixture(scope="module")
def scans(folder):
    return pd.read_csv(folder / "paper" / "predictions.csv")


@pytest.fixture(scope="module")
def scored(folder):
    tables = {name: pd.read_csv(folder / name / "predictions.csv") for name in ("paper", "bl2")}
    return {name: table.query("role == 'class'") for name, table in tables.items()}


def table_of(folder, name):
    file = folder / "manuscript" / f"table-{name}.csv"
    return pd.read_csv(file, dtype=str, keep_default_na=False).to_numpy().tolist()


def numbers(*cells):
    text = " ".join(cells).replace("\N{MINUS SIGN}", "-")
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]


def texts_of(folder, name):
    drawn = ElementTree.parse(folder / "manuscript" / f"figure-{name}.svg")
    return [text.text.strip() for text in drawn.iterfind(".//{*}text")]


def rounded(values, within=0.051):
    return pytest.approx(list(values), abs=within)


def weights_of(table):
    """The sample, and then the seeded resamples of its subjects."""
    subjects, of_scan = np.unique(table["subject"], return_inverse=True)
    chances = np.full(len(subjects), 1 / len(subjects))
    draws = np.random.default_rng(0).multinomial(len(subjects), chances, RESAMPLES)
    return np.vstack([np.ones(len(subjects)), draws])[:, of_scan]


def area(has, score, weights):
    has, score = np.asarray(has), np.asarray(score)
    wins = np.heaviside(score[has, None] - score[~has], 0.5)
    ill, well = weights[:, has], weights[:, ~has]
    with np.errstate(invalid="ignore"):
        areas = ((ill @ wins) * well).sum(1) / ill.sum(1) / well.sum(1)
    assert areas[0] == pytest.approx(roc_auc_score(has, score))
    return areas


def resampled(table):
    """Accuracy, balanced accuracy, macro AUC and each class's AUC."""
    weights, right = weights_of(table), (table["predicted"] == table["diagnosis"]).to_numpy()
    has = {name: (table["diagnosis"] == name).to_numpy() for name in sorted({*table["diagnosis"]})}
    with np.errstate(invalid="ignore"):
        recalls = [weights @ (right & of) / (weights @ of) for of in has.values()]
    areas = [area(of, table[f"p_{name}"], weights) for name, of in has.items()]
    return np.array(
        [weights @ right / weights.sum(1), np.mean(recalls, 0), np.mean(areas, 0), *areas]
    )


def with_intervals(*rows):
    found = []
    for scores in rows:
        varies = np.nanmin(scores[1:]) < np.nanmax(scores[1:])
        found += [scores[0], *(np.nanquantile(scores[1:], [0.025, 0.975]) if varies else ())]
    return 100 * np.array(found)


def wilson(share, size):
    z = stats.norm.ppf(0.975) ** 2 / size
    return [100 * share, *sorted(100 * np.roots([1 + z, -2 * share - z, share**2]).real)]


def balanced_weights(table):
    return 1 / table.groupby("diagnosis")["subject"].transform("size")


def test_the_overall_scores(folder, scored):
    for (method, *cells), table in zip(table_of(folder, "overall"), scored.values(), strict=True):
        top, right = table[COLUMNS].max(axis=1), table["predicted"] == table["diagnosis"]
        gaps = (balanced_weights(table) * (top - right)).groupby(top // 0.1).sum()
        answered = table["status"] == "ok"
        further = 100 * np.array([gaps.abs().sum() / 3, answered.mean(), right[answered].mean()])
        assert numbers(*cells) == rounded([*with_intervals(*resampled(table)[:3]), *further]), (
            method
        )


def test_each_class_and_the_atypical_syndromes(folder, scored):
    rows = table_of(folder, "per-class")
    assert [row[0] for row in rows[::2]] == [*CLASSES, "MSA + PSP against PD"]
    for label, method, *cells in rows:
        table, names = scored[method], label.removesuffix(" against PD").split(" + ")
        has, called = table["diagnosis"].isin(names), table["predicted"].isin(names)
        expected = []
        for among in (has, ~has, called, ~called):
            right = (has == called)[among]
            expected += wilson(right.mean(), table["subject"][among].nunique())
            expected += [right.sum(), len(right)]
        score = sum(table[f"p_{name}"] for name in names)
        expected += list(with_intervals(area(has, score, weights_of(table))))
        assert numbers(*cells) == rounded(expected)
        if len(names) == 1:
            legend = f"{method}: AUC {cells[-1].split()[0]}%"
            assert legend in texts_of(folder, f"roc-methods-{CLASSES.index(label) + 1}")
            assert method != "paper" or legend.replace(method, label) in texts_of(folder, "roc")


def test_the_paired_differences(folder, scored):
    first, second = scored.values()
    rows = table_of(folder, "differences")
    gaps = resampled(second) - resampled(first)
    assert numbers(*(row[2] for row in rows)) == rounded(with_intervals(*gaps))

    gains = (second["predicted"] == first["diagnosis"]) * 1.0
    gains -= first["predicted"] == first["diagnosis"]
    for row, weight in zip(rows, (1, balanced_weights(first)), strict=False):
        totals = (gains * weight).groupby(first["subject"]).sum().to_numpy()
        swapped = np.random.default_rng(5).choice([-1, 1], (40_000, len(totals))) @ totals
        assert numbers(row[3]) == rounded([np.mean(abs(swapped) >= abs(totals.sum()) - 1e-9)], 0.02)
    for row, gap in zip(rows[2:], gaps[2:], strict=True):
        # DeLong's variance is the bootstrap's, but for terms that vanish with the sample's size.
        assert numbers(row[3]) == rounded([2 * stats.norm.sf(abs(gap[0]) / gap[1:].std())], 0.04)


def test_table_1(folder, scans):
    first = scans.sort_values("scan_date").drop_duplicates("subject")
    patients = first.query("role == 'class'")
    first["site"] = first["site"].replace("SECRET clinic", "(rarer ones)")
    groups = [first[first["diagnosis"] == name] for name in (*CLASSES, "HC")]
    expected = {
        "People": [len(group) for group in groups],
        "Scans": [(scans["diagnosis"] == name).sum() for name in (*CLASSES, "HC")],
        "Disease duration not given: n": [group["duration"].isna().sum() for group in groups],
        "record (rarer ones): n (%)": [n for group in groups for n in (len(group), 100)],
    }
    p_values = {}
    for column, title in {"age": "Age", "duration": "Disease duration"}.items():
        label = f"{title}, years: mean (SD)"
        expected[label] = [n for group in groups for n in group[column].agg(["mean", "std"])]
        values = [group[column].dropna() for group in groups[:3]]
        p_values[label] = rounded([stats.kruskal(*values).pvalue], 0.00051)
    for column in ("sex", "site"):
        for level in set(first[column]):
            shares = [group[column] == level for group in groups]
            expected[f"{column.title()} {level}: n (%)"] = [
                n for share in shares for n in (share.sum(), round(100 * share.mean()))
            ]
        test = stats.chi2_contingency(pd.crosstab(patients[column], patients["diagnosis"]))
        label = f"{column.title()} {min(set(first[column]) - {'(rarer ones)'})}: n (%)"
        p_values[label] = rounded([test.pvalue], 0.00051 if column == "sex" else 0.08)
    rows = table_of(folder, "participants")
    assert {row[0]: numbers(*row[1:-1]) for row in rows} == {
        label: rounded(values) for label, values in expected.items()
    }
    assert {row[0]: numbers(row[-1]) for row in rows if row[-1]} == p_values


def test_the_subgroups(folder, scored):
    table = scored["paper"]
    members = {
        ("Age", "under 65 years"): table["age"] < 65,
        ("Age", "65 years or more"): table["age"] >= 65,
        ("Sex", "F"): table["sex"] == "F",
        ("Sex", "M"): table["sex"] == "M",
        ("Disease duration", "under 2 years"): table["duration"] < 2,
        ("Disease duration", "2 years or more"): table["duration"] >= 2,
        ("Disease duration", "not given"): table["duration"].isna(),
        ("Site", "A"): table["site"] == "A",
        ("Site", "B"): table["site"] == "B",
        ("Site", "(rarer ones)"): table["site"] == "SECRET clinic",
        ("Follow-up", "first scans alone"): table["scan_date"] == "2011-03-04",
    }
    rows = table_of(folder, "subgroups")
    assert [tuple(row[:2]) for row in rows] == list(members)
    for row, chosen in zip(rows, members.values(), strict=True):
        group = table[chosen]
        people = [group.query("diagnosis == @name")["subject"].nunique() for name in CLASSES]
        assert numbers(*row[2:5]) == people
        if sum(people) < 5:
            assert row[5:] == ["withheld"] * 3
        else:
            assert numbers(*row[5:]) == rounded(with_intervals(*resampled(group)[:3]))
            assert f"{row[1]} ({sum(people)})" in texts_of(folder, "subgroups")


def test_the_covariates_models(folder, scored):
    table = scored["paper"]
    age = table[["age"]].apply(lambda ages: (ages - ages.mean()) / ages.std())
    alone = [age, pd.get_dummies(table["sex"]), pd.get_dummies(table["site"])]
    expected = list(with_intervals(resampled(table)[1]))
    for features in (*alone, pd.concat(alone, axis=1)):
        model = LogisticRegression(class_weight="balanced", tol=1e-8)
        called = cross_val_predict(
            model, features, table["diagnosis"], groups=table["fold"], cv=LeaveOneGroupOut()
        )
        expected += list(with_intervals(resampled(table.assign(predicted=called))[1]))
    found = numbers(*(row[1] for row in table_of(folder, "confounding")))
    assert found == rounded([*expected, 100 / 3])


def test_the_calibration_points(folder, scored):
    table, expected = scored["paper"], []
    top, right = table[COLUMNS].max(axis=1), table["predicted"] == table["diagnosis"]
    rows, waiting = table_of(folder, "calibration"), table.index[:0]
    bins = []
    for _, tenth in table.groupby(top // 0.1):
        waiting = waiting.union(tenth.index)
        if table["subject"][waiting].nunique() >= 5:
            bins, waiting = [*bins, waiting], table.index[:0]
    for members in (*bins[:-1], bins[-1].union(waiting)):
        weights = balanced_weights(table)[members]
        of_people = weights.groupby(table["subject"]).sum()
        expected += [len(of_people), 100 * np.average(top[members], weights=weights)]
        share = np.average(right[members], weights=weights)
        expected += wilson(share, of_people.sum() ** 2 / (of_people**2).sum())
    assert numbers(*np.ravel(rows)) == rounded(expected)


def test_the_counts(folder, scans, scored):
    confusion = pd.crosstab(scored["paper"]["diagnosis"], scored["paper"]["predicted"]).to_numpy()
    assert [numbers(*row[1:]) for row in table_of(folder, "confusion")] == confusion.tolist()
    assert numbers(*texts_of(folder, "confusion")) == confusion.ravel().tolist()

    answer = scans["predicted"].where(scans["status"] == "ok", "unsure")
    answers = pd.crosstab(scans["diagnosis"], answer, margins=True).assign(refused=0)
    order = [*CLASSES, "SECRET disease", "HC", "All"]
    expected = answers.loc[order, ["All", *CLASSES, "unsure", "refused"]].to_numpy().tolist()
    assert [numbers(*row[1:]) for row in table_of(folder, "answers")] == expected

    assert numbers(*(row[1] for row in table_of(folder, "flow"))) == [91, 7, 4, 80]
    assert numbers(*texts_of(folder, "flow")) == [91, 11, 7, 4, 80, 70, *confusion.sum(axis=1)]
    methods = (folder / "manuscript" / "methods.md").read_text(encoding="utf-8")
    sentence = next(line for line in methods.splitlines() if line.startswith("We scored"))
    assert numbers(sentence) == [80, 70, *confusion.sum(axis=1), 7, 4]
    assert "dpnn-tf 9.8" in methods


def test_the_maps_are_the_saved_ones_on_their_grid(folder):
    with np.load(folder / "paper" / "maps.npz") as saved:
        for label, name in enumerate(CLASSES):
            for kind, suffix in {"volume": "mean", "attribution": "attribution"}.items():
                image = nib.load(folder / "manuscript" / f"map-{label + 1}-{name}-{suffix}.nii.gz")
                np.testing.assert_array_equal(image.get_fdata(), saved[f"class-{label}/{kind}"])
                np.testing.assert_array_equal(image.affine, GRID.voxel_to_world)


def test_no_table_is_left_untested_and_every_file_is_captioned(folder):
    names = {file.name for file in (folder / "manuscript").iterdir()}
    tested = "overall per-class differences participants subgroups confounding calibration"
    tables = {f"table-{name}.csv" for name in f"{tested} confusion answers flow".split()}
    assert {name for name in names if name.startswith("table")} == tables
    readme = (folder / "manuscript" / "README.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^- `(.*?)`", readme, re.M)) == names - {"README.md"}
    checklist = pd.read_csv(folder / "manuscript" / "tripod-ai.csv", dtype=str).fillna("")
    assert set(checklist["Item"].str.rstrip("abcdefg")) == set(map(str, range(1, 28)))
    assert set(", ".join(checklist["Answered in"]).split(", ")) - {""} <= names
    assert all(checklist["Left to the author"])


def test_no_id_path_or_date_is_in_it_and_no_figure_needs_another_file(folder):
    planted = ["SECRET", "2011-03", "2013-05", "03.1951", datetime.date.today().isoformat()]
    for file in (folder / "manuscript").iterdir():
        content = file.read_bytes()
        if file.suffix == ".gz":
            assert content[3:8] == bytes(5), "The gzip header has a name or a time."
            content = gzip.decompress(content)
        assert [word for word in planted if word.encode() in content + file.name.encode()] == []
        if file.suffix == ".svg":
            assert not re.search(rb'href="(?!#|data:)', content)
            assert float(re.search(rb'width="([\d.]+)pt"', content)[1]) <= 7 * 72


def test_a_class_of_four_people_has_no_mean_curve_or_map_and_loses_its_old_ones(tmp_path):
    (tmp_path / ".dpnn").write_text("train")
    redraw(save(tmp_path), anonymous=False)
    assert len(list((tmp_path / "manuscript").glob("map-*PSP*"))) == 2
    redraw(save(tmp_path, counts=(24, 30, 4)), anonymous=False)
    assert not list((tmp_path / "manuscript").glob("map-*PSP*"))
    described = {row[0]: row[3] for row in table_of(tmp_path, "participants")}
    assert {cell for label, cell in described.items() if "(" in label} == {"withheld"}
    rates = table_of(tmp_path, "per-class")[2]
    assert (rates[0], rates[1], rates[-1]) == ("PSP", "withheld", "withheld")
    for figure in ("roc", "attribution", "projections"):
        assert "PD" in " ".join(texts_of(tmp_path, figure))
        assert "PSP" not in " ".join(texts_of(tmp_path, figure))


def test_one_persons_lesion_is_in_no_map_and_hostile_names_stay_text(tmp_path):
    redraw(save(tmp_path, classes=[FORMULA, MATHS, "../a\x07"], sparse=True), anonymous=False)
    maps = [nib.load(file).get_fdata() for file in (tmp_path / "manuscript").glob("map-*")]
    assert len(maps) == 6
    assert all(voxels[:6].all() and not voxels[6:].any() for voxels in maps)
    assert MATHS in texts_of(tmp_path, "confusion")
    for file in (tmp_path / "manuscript").glob("*.csv"):
        cells = pd.read_csv(file, header=None, dtype=str).fillna("").to_numpy().ravel()
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_an_authors_changes_are_never_lost(tmp_path):
    (tmp_path / ".dpnn").write_text("train")
    redraw(save(tmp_path), anonymous=False)
    mine = [tmp_path / "manuscript" / name for name in ("methods.md", "draft.md")]
    for file in mine:
        file.write_text("My words.")
    redraw(tmp_path, anonymous=False)
    with pytest.raises(RefusalError, match="was changed after dpnn wrote it"):
        redraw(save(tmp_path, counts=(20, 30, 16)), anonymous=False)
    assert [file.read_text() for file in mine] == ["My words."] * 2


ANY_SCAN = st.fixed_dictionaries(
    {
        "subject": st.sampled_from("abcdefghijkl"),
        "site": st.sampled_from(["", "A", "B"]),
        "status": st.sampled_from(["ok", "ok", "indeterminate", "refused"]),
        "p_PD": st.sampled_from([0.0, 0.4, 1.0]),
        "covariates": st.fixed_dictionaries(
            {}, optional={"age": st.sampled_from([60.0, 70.0]), "sex": st.sampled_from("FM")}
        ),
    }
)


@settings(max_examples=12)
@given(st.lists(ANY_SCAN, min_size=1, max_size=25), st.permutations([*CLASSES, "HC", "?"]))
def test_any_outside_cohort_however_small_or_patchy_is_reported(tmp_path_factory, rows, labels):
    for row in rows:
        diagnosis, chance = labels[ord(row["subject"]) % 3], row.pop("p_PD")
        row["diagnosis"] = diagnosis
        row["role"] = {"HC": "other", "?": "undiagnosed"}.get(diagnosis, "class")
        if row["status"] != "refused":
            row |= {"p_PD": chance, "p_MSA": 1 - chance, "p_PSP": 0.0}
            row["predicted"] = "PD" if chance > 0.5 else "MSA"
    folder = tmp_path_factory.mktemp("patchy")
    for method in ("one", "other"):
        save_rows(folder / method, rows, CLASSES, method, kind="evaluation")
    compare_studies(folder, ["one", "other"], CLASSES).write(folder / "comparison.json")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        page = redraw(folder, anonymous=False)
    for file in (page, *folder.glob("manuscript/*.csv"), *folder.glob("manuscript/*.md")):
        assert not re.search(r"[ >,(](nan|None)\b", file.read_text(encoding="utf-8")), file.name
    listed, *left_out, scored = numbers(*(row[1] for row in table_of(folder, "flow")))
    assert listed == len(rows) == sum(left_out) + scored

import pytest

from data_tools.cohort import is_control
from data_tools.settings import DataSettings

CLASSES = ["PD", "MSA", "PSP"]


def roles(cohort):
    assert not cohort.findings
    return [(scan.diagnosis, scan.role) for scan in cohort.scans]


@pytest.mark.parametrize("classes", [[], CLASSES])
@pytest.mark.parametrize(
    "label",
    [
        *("unknown", "Uncertain", "N.A.", "n/a", "-99", "-99.0", "999", "-1", "?", ".", "None"),
        *("not known", "unclear (follow-up due)", "unclassified parkinsonism"),
    ],
)
def test_a_placeholder_is_no_diagnosis(read_columns, label, classes):
    cohort = read_columns({"dx": ["PD", label], "fold": ["1", ""]}, classes=classes)
    assert roles(cohort) == [("PD", "class"), (label, "undiagnosed")]


def test_numbers_and_named_labels_are_classes(read_columns):
    assert roles(read_columns({"dx": ["-1", "1"]})) == [("-1", "class"), ("1", "class")]
    cohort = read_columns({"dx": ["pd", "Unknown"]}, classes=["PD", "unknown", "MSA"])
    assert roles(cohort) == [("PD", "class"), ("unknown", "class")]


def test_other_diseases_raise_no_question(read_columns):
    labels = ["AD", "CBD", "FTD", "HC", "DLB", "CBS", "ET", "HD", "MS", "NPH", "bvFTD", "PPA"]
    labels += ["Alzheimer's disease", "Pick's disease", "vascular parkinsonism", "other", "RBD"]
    cohort = read_columns({"dx": labels}, classes=CLASSES)
    assert roles(cohort) == [(label, "other") for label in labels]


@pytest.mark.parametrize(
    ("meant", "labels"),
    [
        ("PD", ["probable PD", "Parkinson's disease", "Morbus Parkinson", "iPD", "PDD", "DP"]),
        ("PD", ["PD?", "P.D.", "PD-MCI", "YOPD", "Parkinsons"]),
        ("MSA", ["MSA-C", "MSAp", "MAS", "MSSA", "Multiple system atrophy", "possible MAS"]),
        ("PSP", ["PSP-RS", "PSPRS", "PPS", "Richardson syndrome", "PSP-CBS"]),
        ("MSA or PSP", ["atypical parkinsonism", "APS"]),
    ],
)
def test_a_subtype_or_misspelling_is_asked_about(read_columns, meant, labels):
    cohort = read_columns({"dx": labels}, classes=CLASSES, drop_refused=True)
    assert [finding.severity for finding in cohort.findings] == ["error"] * len(labels)
    assert all(f"spelling of {meant}?" in finding.problem for finding in cohort.findings)


def test_the_question_can_be_answered_either_way(read_columns):
    answers = {"class_map": {"MSA-C": "MSA", "PD?": "unknown"}, "others": ["pdd"]}
    cohort = read_columns({"dx": ["MSA-C", "PDD", "PD?"]}, classes=CLASSES, **answers)
    assert roles(cohort) == [("MSA", "class"), ("PDD", "other"), ("unknown", "undiagnosed")]


def test_controls():
    assert is_control("Healthy_Control", DataSettings())
    assert not is_control("PD", DataSettings())
    assert is_control("0", DataSettings(controls=0))
    assert not is_control("HC", DataSettings(controls="volunteer"))

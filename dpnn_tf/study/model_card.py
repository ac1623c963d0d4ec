"""What a study's exported model says about itself."""

from data_tools.base.privacy import MIN_SUBJECTS_PER_GROUP
from data_tools.base.schema import PackedArray
from dpnn_tf.methods.interface import Method
from dpnn_tf.study.deciding import people_of
from dpnn_tf.study.maps import StudyMaps
from dpnn_tf.study.metrics import Metrics
from serving.card import ModelCard, Provenance
from serving.export.decision import DecisionRule


def model_card(method: Method, members: int, rule: DecisionRule, metrics: Metrics) -> ModelCard:
    index, maps = method.data.index, StudyMaps.load(method.folder)
    other_people = len(set(people_of(index.others)))
    learns_others = index.preprocessing.modality == "fdg" and other_people >= MIN_SUBJECTS_PER_GROUP
    return ModelCard(
        classes=index.classes,
        preprocessing=index.preprocessing,
        min_confidence=rule.threshold.confidence,
        target_error=rule.threshold.target_error,
        attainable_error=rule.threshold.attainable_error,
        equal_prior=method.equal_prior,
        other_examples=other_people if learns_others else 0,
        typical_projections={
            index.classes[label]: PackedArray.pack(means["projection"])
            for label, means in maps.classes.items()
        },
        simulated=index.simulated,
        provenance=Provenance(
            recipe=method.config.name,
            members=members,
            training_counts=index.counts,
            **metrics.model_dump(include={"accuracy", "balanced_accuracy", "macro_auc"}),
        ),
    )

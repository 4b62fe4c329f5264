"""What each metric means, for a reader who has not met it."""

from collections.abc import Callable

MEANINGS = {
    "accuracy": "Accuracy is the share of the texts that get the right label.",
    "macro_f1": "Macro-F1 goes from 0 to 1 and counts every class alike, so it shows a model that "
    "neglects rare classes.",
    "micro_f1": "Micro-F1 goes from 0 to 1, and falls with every label that is missed or wrong.",
    "f1": "F1 goes from 0 to 1, and falls with every case that is missed or wrongly claimed.",
    "precision": "Precision is the share of a label's predictions that are right.",
    "recall": "Recall is the share of a label's texts that are found.",
    "majority_accuracy": "Majority accuracy is what always giving the commonest answer gets.",
    "any_label_accuracy": "Any-label accuracy accepts each label that a text has in some row.",
    "calibration_error": "Calibration error is the usual gap between a score and how often it is "
    "right.",
    "mcc": "MCC is how well a prediction goes with the truth: 0 is chance and 1 is perfect.",
    "auroc": "AUROC is how often a case outranks a non-case: 0.5 is chance and 1 is perfect.",
    "bits_per_byte": "Bits per byte is how surprised a language model is by new text. Lower is "
    "better, and guessing costs 8.",
    "loss": "Loss is how surprised the model is by the right answers. Lower is better.",
    "bits_saved": "Bits saved is how much of its source's skill a dictionary keeps.",
    "validation": "Validation texts are set aside to choose among models, and test texts to judge "
    "the chosen one.",
}


def _key(metric: str) -> str:
    return "mcc" if metric.endswith("_mcc") else metric.removeprefix("val_")


def spoken_metric(metric: str) -> str:
    """Returns val_macro_f1 as macro-F1, and sentiment/best_unit_mcc as sentiment best unit MCC."""
    name = metric.removeprefix("val_").replace("_f1", "-F1").replace("mcc", "MCC")
    return name.replace("_", " ").replace("/", " ")


def explainer() -> Callable[..., str]:
    """Returns a function for one page, which gives each metric's meaning only the first time."""
    unexplained = dict(MEANINGS)
    return lambda *metrics: " ".join(filter(None, (unexplained.pop(_key(x), "") for x in metrics)))

"""Labels as annotation tools and Hugging Face write them, brought to plain fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

Fields = dict[str, Any]
REJECTED, IGNORED, DISPUTED = "rejected by its annotator", "ignored by its annotator", "disputed"


@dataclass(frozen=True)
class Tool:
    name: str
    plain: Callable[[Fields], Fields | str]  # or the reason to skip the record
    label_fields: tuple[str, ...]


def _prodigy(fields: Fields) -> Fields | str:
    return {"reject": REJECTED, "ignore": IGNORED}.get(str(fields.get("answer")), fields)


def _choices(fields: Fields) -> dict[str, set[tuple[str, ...]]]:
    """For each question of a Label Studio task, the distinct answers of its annotators."""
    answers: dict[str, set[tuple[str, ...]]] = {}
    try:
        for annotation in fields.get("annotations") or ():
            for result in () if annotation.get("was_cancelled") else annotation["result"]:
                paths = map("/".join, result.get("value", {}).get("taxonomy", ()))
                if chosen := [*result.get("value", {}).get("choices", ()), *paths]:
                    question = f"annotations.{result.get('from_name', 'choices')}"
                    answers.setdefault(question, set()).add(tuple(sorted(chosen)))
    except (AttributeError, KeyError, TypeError):
        return {}
    return answers


def _label_studio(fields: Fields) -> Fields | str:
    answers = _choices(fields)
    if any(len(distinct) > 1 for distinct in answers.values()):
        return DISPUTED
    return fields | {question: list(distinct.pop()) for question, distinct in answers.items()}


def _named_classes(class_names: Mapping[str, Sequence[str]], fields: Fields) -> Fields:
    def name(number: Any, names: Sequence[str]) -> Any:
        if isinstance(number, list):
            return [name(inner, names) for inner in number]
        return names[number] if number in range(len(names)) else None  # -1 is no label

    return fields | {key: name(fields.get(key), names) for key, names in class_names.items()}


def find_tool(rows: Sequence[Fields], class_names: Mapping[str, Sequence[str]]) -> Tool | None:
    if class_names:
        return Tool("Hugging Face", partial(_named_classes, class_names), tuple(class_names))
    keys = {key for row in rows for key in row}
    if {str(row.get("answer")) for row in rows} <= {"accept", "reject", "ignore"} and (
        keys & {"_input_hash", "_task_hash", "accept", "label"}
    ):
        return Tool(
            "Prodigy", _prodigy, tuple(key for key in ("accept", "label") if key in keys)[:1]
        )
    if "data" in keys and (questions := {key for row in rows for key in _choices(row)}):
        return Tool("Label Studio", _label_studio, tuple(sorted(questions)))
    return None

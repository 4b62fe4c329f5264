"""A finding in plain words. Its headline and its controls come from one record, so they agree."""

from dataclasses import dataclass

from textnets.probing.results import Finding, Verdict


@dataclass(frozen=True)
class Answer:
    question: str
    is_yes: bool
    because: str


@dataclass(frozen=True)
class Account:
    headline: str
    answers: list[Answer]


def _beyond_luck(finding: Finding) -> Answer:
    auroc = max(finding.all_units.scores.auroc, finding.best_unit.scores.auroc)
    luck = finding.controls.permuted.highest_auroc
    because = f"They reach an AUROC of {auroc:.2f}. On shuffled labels, luck gave up to {luck:.2f}."
    if finding.verdict.is_rejection and auroc > luck:
        because += " With so few test texts, that difference may be chance."
    question = "Do the units predict it better than luck?"
    return Answer(question, not finding.verdict.is_rejection, because)


def _from_training(finding: Finding) -> Answer:
    before = finding.controls.untrained
    low, high = before.auroc_gain_interval
    change = f"Training changed the AUROC of all units by {low:+.2f} to {high:+.2f}"
    if finding.beats_untrained and low <= 0:
        because = (
            f"{change}, which may be chance. But its best units clearly beat the untrained ones."
        )
    else:
        because = (
            f"{change}, which is {'more than' if low > 0 else 'no more than'} chance explains."
        )
    return Answer("Did training put it there?", finding.beats_untrained, because)


def _in_few_units(finding: Finding) -> Answer:
    best, every = finding.best_unit.scores.mcc, finding.all_units.scores.mcc
    because = f"The best unit has an MCC of {best:.2f}, and all units together {every:.2f}."
    if (needed := finding.units_needed) and needed > 1:
        because += f" The best {needed} come close to all."
    elif not needed:
        because += " No small set is both good by itself and close to all."
    return Answer("Do one or a few units carry it?", bool(needed), because)


def _claim(finding: Finding) -> str:
    teacher = finding.teacher
    return {
        Verdict.SINGLE_UNIT: f"Unit {finding.units[0]} carries it almost alone.",
        Verdict.FEW_UNITS: f"{finding.units_needed} units carry most of it.",
        Verdict.DISTRIBUTED: "The model has learned it, but spreads it over many units.",
        Verdict.SUPERVISED: "The model was taught this, so it is no discovery."
        + (f" Its teacher had an MCC of {teacher.mcc:.2f} in validation." if teacher else ""),
        Verdict.NOT_LEARNED: "The units predict it, but not clearly better than before training.",
        Verdict.NOT_FOUND: "The units predict it no better than luck would.",
        Verdict.TOO_LITTLE_DATA: f"The test part has only {min(finding.test_texts)} texts on one "
        "side, which can neither show it nor rule it out. Add data, or raise --max-documents.",
    }[finding.verdict]


def account_of(finding: Finding) -> Account:
    """The questions stop at the first "no", and the last answer is the headline's evidence."""
    if finding.verdict == Verdict.TOO_LITTLE_DATA:
        return Account(_claim(finding), [])
    answers = [_beyond_luck(finding)]
    if finding.verdict == Verdict.SUPERVISED:
        evidence = f"The unit has an MCC of {finding.best_unit.scores.mcc:.2f}."
        return Account(f"{_claim(finding)} {evidence}", answers)
    for question in (_from_training, _in_few_units):
        answers += [question(finding)] if answers[-1].is_yes else []
    return Account(f"{_claim(finding)} {answers[-1].because}", answers)

"""Say in plain words what an evaluation found."""

from collections.abc import Callable, Iterator

from rpdask.evaluation.findings import SIGNIFICANCE, Findings
from rpdask.evaluation.wording import number, title, with_interval
from rpdask.messages import Option, counted

Spell = Callable[[Option], str]

_MAX_CLASSES_NAMED = 8
_STRONG_CONFOUNDING = 0.5


def verdict(findings: Findings, spell: Spell) -> list[str]:
    """Write the verdict, with a paragraph for each question. `spell` writes the options."""
    paragraphs = [
        _on_chance(findings),
        _on_classes(findings, spell),
        _on_positive(findings, spell),
        _on_permutations(findings, spell),
        _on_peers(findings),
        _on_batches(findings),
    ]
    return list(filter(None, map(" ".join, paragraphs)))


def _on_chance(findings: Findings) -> Iterator[str]:
    scores = findings.scores
    name = "balanced_error" if findings.classes else "r_squared"
    can_tell = "auc" in scores or "r_squared" in scores
    if not can_tell:
        yield "The test rows all have one label, so they cannot show that the model beats chance."
    elif not findings.beats_chance:
        yield "The model does not beat chance, so its top features are meaningless."
    elif findings.decides_better_than_chance or not findings.classes:
        yield "The model beats chance."
    else:
        yield "The model ranks samples better than chance, but does not clearly decide better."
    if can_tell:
        guess = number(name, findings.chance) if findings.classes else "0"
        yield (
            f"Its {title(name)}, with the 95% interval, is {with_interval(name, scores[name])}, "
            f"where guessing gives {guess}."
        )
    if findings.classes and "auc" in scores and not findings.decides_better_than_chance:
        yield f"Its AUC is {with_interval('auc', scores['auc'])}, where guessing gives 0.5."

    name = findings.error_name
    error = scores[name]
    if error.high < error.baseline:
        relation = "beats"
    elif error.estimate < error.baseline:
        relation = "is not clearly better than"
    else:
        relation = "is no better than"
    guess = "the mean"
    if findings.classes:
        guess = f"the majority class, {findings.classes[findings.scorer.commonest]!r}"
    yield (
        f"It {relation} always answering {guess}: its {title(name)} is "
        f"{with_interval(name, error)}, against {number(name, error.baseline)}."
    )


def _on_classes(findings: Findings, spell: Spell) -> Iterator[str]:
    if not findings.classes:
        return
    missed = findings.missed_classes
    found = findings.confusion.diagonal()
    sizes = findings.confusion.sum(axis=1)

    def tally(classes: list[int], counts: list[int]) -> str:
        named = classes[:_MAX_CLASSES_NAMED]
        parts = [f"{counts[g]:,} of {sizes[g]:,} {findings.classes[g]!r}" for g in named]
        if len(classes) > len(named):
            parts.append(f"as few of {len(classes) - len(named):,} more classes")
        return _listed(parts)

    present = [g for g, size in enumerate(sizes) if size]
    if never := [repr(findings.classes[g]) for g in missed if found[g] == 0]:
        yield f"It never finds {_listed(never[:_MAX_CLASSES_NAMED], 'or')}."
    if len(present) <= 3:
        yield f"It finds {tally(present, found.tolist())}."
    elif missed:
        yield f"It misses most samples of some classes: it finds {tally(missed, found.tolist())}."
    else:
        worst = min(present, key=lambda g: found[g] / sizes[g])
        yield f"It finds half or more of each class: at worst {tally([worst], found.tolist())}."

    if findings.with_equal_priors is not None:
        counts = findings.count(findings.with_equal_priors).diagonal().tolist()
        scores = findings.scorer.main_scores(findings.with_equal_priors)
        yield (
            f"With {spell(Option('priors', 'equal'))}, on the same folds, it would find "
            f"{tally(present if len(present) <= 3 else missed, counts)}, for an error of "
            f"{scores['error'].estimate:.1%} and a balanced error of "
            f"{scores['balanced_error'].estimate:.1%}."
        )


def _on_positive(findings: Findings, spell: Spell) -> Iterator[str]:
    if findings.work.positive is None:
        return
    name = findings.classes[findings.work.positive]
    if findings.positive_reason == "as asked":
        yield f"The positive class is {name!r}."
    else:
        change = spell(Option("positive"))
        yield f"The positive class is {name!r}, {findings.positive_reason}; {change} changes that."
    if point := findings.operating_point:
        yield (
            f"A threshold chosen within the training rows for a sensitivity of "
            f"{100 * (findings.work.sensitivity or 0):g}% gives a held-out sensitivity of "
            f"{with_interval('sensitivity', point['sensitivity'])}, and a specificity of "
            f"{with_interval('specificity', point['specificity'])}."
        )


def _on_permutations(findings: Findings, spell: Spell) -> Iterator[str]:
    test = findings.permutations
    if test is None:
        return
    n = len(test.shuffled)
    n_as_good = round(test.p_value * (n + 1)) - 1
    yield (
        f"The permutation test gives p = {test.p_value:.2g}: {n_as_good or 'none'} of "
        f"{counted(n, 'shuffle')} of the labels reached {test.observed:.3f}, which is "
        f"{test.statistic}."
    )
    if n + 1 <= 1 / SIGNIFICANCE:
        yield f"So few shuffles cannot give a p-value below {SIGNIFICANCE}."
    elif not test.is_of_model and (test.p_value < SIGNIFICANCE) != findings.beats_chance:
        yield f"To test the whole ensemble instead, give {spell(Option('refit_all', True))}."


def _on_peers(findings: Findings) -> Iterator[str]:
    name = findings.error_name
    relations: dict[str, list[str]] = {}
    for method, scores in findings.comparison.items():
        own, difference = scores[name]
        relation = "not clearly different from"
        if difference.high < 0:
            relation = "lower than"
        elif difference.low > 0:
            relation = "higher than"
        relations.setdefault(relation, []).append(f"the {method} ({number(name, own.estimate)})")
    for relation, methods in relations.items():
        yield f"Its {title(name)} is {relation} that of {_listed(methods)}."


def _on_batches(findings: Findings) -> Iterator[str]:
    effect = findings.batches
    if effect is None:
        return
    measure = "Cramér's V" if findings.classes else "the correlation ratio"
    strength = "strongly confounded" if effect.confounding >= _STRONG_CONFOUNDING else "confounded"
    if effect.confounding < _STRONG_CONFOUNDING / 2:
        strength = "little confounded"
    yield (
        f"{effect.name!r} is {strength} with the label: {measure} is {effect.confounding:.2f}, "
        "where 0 is not at all and 1 is wholly."
    )
    name = findings.error_name
    n_untried = int(effect.table[name].isna().sum())
    if not effect.scores:
        yield (
            "No batch can be left out, since the others lack its classes. These data cannot tell "
            "the classes from the batches, so the scores may reflect the batches alone."
        )
        return
    yield (
        f"In a new batch, expect the {title(name)} to be about "
        f"{number(name, effect.scores[name].estimate)}, which leaving each {effect.name!r} out in "
        f"turn gives, against {number(name, findings.scores[name].estimate)} above."
    )
    if n_untried:
        yield f"That omits {n_untried:,} of the batches, without which too few classes remain."


def _listed(parts: list[str], conjunction: str = "and") -> str:
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"

"""The figures of an evaluation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve

from rpdask import plotting
from rpdask._typing import Floats
from rpdask.data.sources import spaced_rows
from rpdask.evaluation.cross_validation import Votes
from rpdask.evaluation.findings import Findings
from rpdask.evaluation.fits import Training
from rpdask.evaluation.intervals import Score
from rpdask.evaluation.wording import title
from rpdask.reports.figures import Figure, draw_figure

FIGURE_NAMES = (
    *("roc", "confusion", "calibration", "predicted", "residuals", "features", "panels"),
    *("comparison", "permutations", "votes", "convergence", "samples"),
)
_MAX_CURVES = 10
_MAX_COUNTS = 15  # A larger confusion matrix has no room for numbers.
_MAX_NAMED_CLASSES = 40
_MAX_POINTS = 2000
_MAX_VIEWED_CELLS = 2**23
_ROWS_PER_BIN = 15

Plan = tuple[str, str, str, Callable[[Axes], object]]  # A name, title, caption and how to draw.


def draw_figures(findings: Findings) -> dict[str, Figure]:
    """Draw every figure that applies, by its name."""
    own = _of_classes(findings) if findings.classes else _of_amounts(findings)
    return {plan[0]: draw_figure(*plan) for plan in (*own, *_of_any(findings))}


def _of_classes(findings: Findings) -> Iterator[Plan]:
    positive = findings.work.positive
    against = "each class is against the rest"
    if positive is not None:
        against = f"the positive class is {findings.classes[positive]!r}"
    yield (
        "roc",
        "ROC curve",
        f"The repeats are pooled, and {against}.",
        partial(_draw_roc, findings),
    )
    yield (
        "confusion",
        "Confusion matrix",
        f"Each of the {len(findings.splits.scored):,} samples counts once, under the class that "
        "most repeats predict. The scores average the repeats, so they can differ a little.",
        partial(_draw_confusion, findings),
    )
    if findings.outcomes[0].has_probabilities:
        yield (
            "calibration",
            "Calibration",
            "Samples are put in equal bins by their probability, averaged over the repeats. "
            "Points on the diagonal mean that the probabilities can be taken at face value.",
            partial(_draw_calibration, findings),
        )
    if votes := [outcome.votes for outcome in findings.outcomes if outcome.votes is not None]:
        yield from _of_votes(findings, votes)
    yield (
        "samples",
        "The classes in two dimensions",
        "Principal components of the standardised features, found without the labels.",
        partial(_draw_samples, findings),
    )


def _of_votes(findings: Findings, votes: list[Votes]) -> Iterator[Plan]:
    classes = findings.splits.scored.classes
    shares = findings.splits.pool([x.shares for x in votes]).mean(axis=0)
    caption = "How the ensemble's voters, called blocks, voted on samples that they never saw."
    alpha = None
    if len(classes) == 2:
        alpha = float(np.clip(np.median([x.alpha or 0 for x in votes]), 0, 1))
        if findings.work.positive == 0:  # The display shows the votes for its second class.
            classes = classes[::-1]
            shares = shares[:, ::-1]
            alpha = 1 - alpha
        caption += f" Above the threshold alpha, a sample is called {str(classes[1])!r}."
    if len(classes) <= _MAX_NAMED_CLASSES:
        display = plotting.VoteDisplay(shares, findings.splits.scored.y, classes, alpha)
        yield "votes", "Held-out votes", caption, display.plot
    errors = np.mean([x.convergence["error"] for x in votes], axis=0)
    variances = np.mean([x.convergence["spread"] ** 2 for x in votes], axis=0)
    curve = pd.DataFrame({"error": errors, "spread": variances**0.5}, votes[0].convergence.index)
    yield (
        "convergence",
        "Error against blocks",
        "Once the curve is level, more blocks would change little. The band is how far chance "
        "moves one fold's error.",
        plotting.ConvergenceDisplay(curve).plot,
    )


def _of_amounts(findings: Findings) -> Iterator[Plan]:
    samples = findings.splits.scored
    some = slice(None, None, len(samples) // _MAX_POINTS + 1)
    observed = samples.y[some]
    predicted = findings.predicted.values.mean(axis=0)[some]
    label = plotting.short(samples.label_name)

    def draw_predicted(ax: Axes) -> None:
        ax.scatter(predicted, observed, 14, alpha=0.7)
        ax.axline((observed.mean(), observed.mean()), slope=1, color="grey", linestyle=":")
        ax.set(xlabel=f"Predicted {label}", ylabel=f"Observed {label}")

    def draw_residuals(ax: Axes) -> None:
        ax.scatter(predicted, observed - predicted, 14, alpha=0.7)
        ax.axhline(0, color="grey", linestyle=":")
        ax.set(xlabel=f"Predicted {label}", ylabel="Observed minus predicted")

    caption = "Each point is a sample's held-out prediction, averaged over the repeats."
    yield "predicted", "Observed against predicted", caption, draw_predicted
    caption = "A curve or a funnel would show where the model errs most."
    yield "residuals", "Residuals", caption, draw_residuals


def _of_any(findings: Findings) -> Iterator[Plan]:
    if findings.beats_chance:
        importances = findings.features.set_index("feature")["importance"]
        caption = "Averaged over the fits. Correlated features share their credit."
        yield "features", "Top features", caption, plotting.ImportanceDisplay(importances).plot
    if findings.panels:
        caption = "Each panel is chosen anew within each training set. Bars are 95% intervals."
        yield "panels", "Error against features", caption, partial(_draw_panels, findings)
    if findings.comparison:
        caption = "Left of zero, this model errs less. Bars are 95% intervals."
        yield "comparison", "Paired differences", caption, partial(_draw_comparison, findings)
    if findings.permutations is not None and np.isfinite(findings.permutations.observed):
        caption = f"The statistic is {findings.permutations.statistic}."
        yield "permutations", "Shuffled labels", caption, partial(_draw_permutations, findings)


def _draw_roc(findings: Findings, ax: Axes) -> None:
    labels = findings.splits.scored.labels
    positive = findings.work.positive
    shown = np.unique(labels)[:_MAX_CURVES] if positive is None else [positive]
    handles = []
    names = []
    for g in shown:
        if 0 < np.mean(labels == g) < 1:
            scores = findings.predicted.scores[:, :, g]
            false_rates, true_rates, _ = roc_curve(
                np.tile(labels == g, len(scores)), scores.ravel()
            )
            handles += ax.plot(false_rates, true_rates)
            names.append(plotting.short(findings.classes[g]))
    if point := findings.operating_point:
        place = 1 - point["specificity"].estimate, point["sensitivity"].estimate
        handles += ax.plot(*place, "o", color="black")
        names.append("Operating point")
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity")
    plotting.add_legend(ax, handles, names, loc="lower right")


def _draw_confusion(findings: Findings, ax: Axes) -> None:
    n_classes = len(findings.classes)
    names = list(map(plotting.short, findings.classes))
    if n_classes > _MAX_NAMED_CLASSES:
        ax.imshow(findings.confusion, cmap="Blues")
        ax.set(xlabel="Predicted class, by number", ylabel="True class, by number")
        return
    plotting.ConfusionMatrixDisplay(findings.confusion, display_labels=names).plot(
        include_values=n_classes <= _MAX_COUNTS,
        xticks_rotation="vertical" if n_classes > 3 else "horizontal",
        values_format="d",
        cmap="Blues",
        colorbar=False,
        ax=ax,
    )
    ax.tick_params(labelsize="medium" if n_classes <= _MAX_COUNTS else "xx-small")
    ax.set(xlabel="Predicted class", ylabel="True class")


def _draw_calibration(findings: Findings, ax: Axes) -> None:
    labels = findings.splits.scored.labels
    probabilities = findings.predicted.scores.mean(axis=0)
    positive = findings.work.positive
    if positive is None:
        stated = probabilities.max(axis=1)
        happened = probabilities.argmax(axis=1) == labels
        ax.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
    else:
        stated = probabilities[:, positive]
        happened = labels == positive
        name = plotting.short(findings.classes[positive])
        ax.set(xlabel=f"Probability of {name}", ylabel=f"Share that is {name}")
    n_bins = int(np.clip(len(labels) // _ROWS_PER_BIN, min(len(labels), 3), 10))
    # Equal probabilities share a bin, or the rows' order would decide what the bins hold.
    edges = np.quantile(stated, np.arange(1, n_bins) / n_bins)
    bins = pd.DataFrame({"stated": stated, "happened": happened}).groupby(
        edges.searchsorted(stated)
    )
    means = bins.mean()
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    ax.plot(means["stated"], means["happened"], marker="o")


def _draw_samples(findings: Findings, ax: Axes) -> None:
    samples = findings.splits.train
    n_rows = int(np.clip(_MAX_VIEWED_CELLS // len(samples.names), 20, _MAX_POINTS))
    some = samples.take(spaced_rows(len(samples), n_rows))
    X = Training(findings.estimator, some).numbers
    plotting.ClassViewDisplay.from_data(
        X if isinstance(X, np.ndarray) else X.toarray(), some.y, ax=ax
    )


def _draw_panels(findings: Findings, ax: Axes) -> None:
    name = findings.error_name
    scores = [*(scores[name] for scores in findings.panels.values()), findings.scores[name]]
    sizes = [*map(str, findings.panels), f"all {len(findings.splits.train.names):,}"]
    bars = ax.errorbar(sizes, [x.estimate for x in scores], _reaches(scores), marker="o", capsize=3)
    guess = ax.axhline(scores[0].baseline, color="grey", linestyle=":")
    ax.set(xlabel="Features", ylabel=title(name).capitalize())
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    plotting.add_legend(ax, [bars, guess], ["Held out", "Guessing"], loc="upper right", ncols=2)
    if findings.classes:
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_comparison(findings: Findings, ax: Axes) -> None:
    name = findings.error_name
    differences = [scores[name][1] for scores in findings.comparison.values()]
    estimates = [x.estimate for x in differences]
    ax.errorbar(
        estimates, list(findings.comparison), xerr=_reaches(differences), fmt="o", capsize=3
    )
    ax.axvline(0, color="grey", linestyle=":")
    ax.set(xlabel=f"This model's {title(name)} minus theirs", ylim=(len(differences) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(6))
    if findings.classes:
        ax.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_permutations(findings: Findings, ax: Axes) -> None:
    test = findings.permutations
    assert test is not None
    shuffled = ax.hist(test.shuffled[np.isfinite(test.shuffled)], 20, alpha=0.7)[2]
    observed = ax.axvline(test.observed, color="black", linestyle="--")
    ax.set(xlabel="AUC" if findings.classes else "R squared", ylabel="Shuffles")
    ax.set_ymargin(0.25)  # Room for the legend.
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    plotting.add_legend(ax, [shuffled, observed], ["Shuffled", "True labels"], loc="upper left")


def _reaches(scores: list[Score]) -> Floats:
    """Return how far each interval reaches below and above its estimate, as (2, n_scores)."""
    return np.transpose([(x.estimate - x.low, x.high - x.estimate) for x in scores])

"""A study over several data sets, in words, as forest plots, and as a page."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from jaxaudio.report import answer, media, plots
from jaxaudio.report.templates import render
from jaxaudio.stats import LEVEL
from jaxaudio.storage import claims, files, pools, studies
from jaxaudio.studies import pooled
from jaxaudio.studies.pooled import Pooled

_FEW_SETS = 4
_MOST_PLOTS = 8


def write(workdir: Path) -> list[Pooled]:
    """Pools all of a folder's studies, and writes their tables and their page."""
    found = [*map(pooled.pool, pools.read(workdir))]
    for name in pools.TABLES:
        studies.export(workdir, name, {own.manifest["name"]: getattr(own, name) for own in found})
    files.write(workdir / claims.REPORT, _html(found).encode())
    return found


def sentences(study: Pooled) -> list[str]:
    said = [*map(_claim, study.claims.itertuples())]
    said += [
        answer.correlation(row.x, row.y, row.effect, row.low, row.high, row.p) + _disagreement(row)
        for row in study.correlations.dropna(subset="effect").itertuples()
    ]
    if len(study.arms) < 2:
        return said or ["There is no pooled answer, since the sets share no two arms."]
    best = study.arms.arm.iloc[0]
    rivals = study.comparisons[study.comparisons.a == best]
    second = next(rivals.itertuples())
    said.append(
        f"Over the sets, “{best}” won on the validation clips. On the test clips, its lead over "
        f"“{second.b}” is {_effect(second)}.{_disagreement(second)}"
    )
    said.append(answer.standing(rivals.assign(difference=rivals.effect), len(study.comparisons)))
    beaten = rivals[(rivals.p >= LEVEL) & (rivals.these_p < LEVEL) & (rivals.effect > 0)]
    if len(beaten):
        said[-1] += (
            f" On the average of just these sets, it beats {answer.listed(beaten.b, 'and')}."
        )
    return said


def warnings(study: Pooled) -> list[str]:
    few = f"With only {len(study.sets)} sets, only a large and steady effect can show."
    return [few] if len(study.sets) < _FEW_SETS else []


def text(study: Pooled) -> str:
    """Returns each set's answer, and then the pooled one."""
    heading = f"{study.manifest['question']} (pooled over {', '.join(study.sets)})"
    few = [f"Warning: {own}" for own in warnings(study)]
    together = "\n".join([heading, *sentences(study), *few])
    return "\n\n".join([*map(answer.text, study.sets.values()), together])


def forest(study: Pooled, row: answer.Row) -> bytes:
    """Returns a plot of one difference in each set, and pooled."""
    each = study.by_set(row.a, row.b)
    with plots.style():
        figure = Figure((7, 1.2 + 0.28 * len(each)), layout="constrained")
        axes = figure.subplots()
        errors = [each.difference - each.low, each.high - each.difference]
        axes.errorbar(each.difference, range(len(each)), xerr=errors, fmt="s", color="#0072b2")
        diamond = [row.low, row.effect, row.high, row.effect]
        axes.fill(diamond, [len(each) + own for own in (0, 0.3, 0, -0.3)], color="#1c2430")
        axes.axvline(0, color="#999999", linewidth=0.8)
        axes.set_yticks(range(len(each) + 1), [*each.index, "Pooled"])
        axes.set(xlabel=f"Accuracy of “{row.a}” less “{row.b}”", ylim=(len(each) + 0.6, -0.6))
        return plots.svg(figure)


def _html(found: Sequence[Pooled]) -> str:
    def forests(study: Pooled) -> list[str]:
        """Of the claims, or else of the winner against its nearest rivals."""
        rows = study.claims
        if rows.empty and len(study.comparisons):
            rows = study.comparisons[study.comparisons.a == study.arms.arm.iloc[0]][:_MOST_PLOTS]
        rows = rows.dropna(subset="effect")
        return [media.uri("image/svg+xml", forest(study, row)) for row in rows.itertuples()]

    words = {"sentences": sentences, "warnings": warnings, "answer": answer}
    return render("pooled", title="Pooled studies", studies=found, forests=forests, **words)


def _claim(row: answer.Row) -> str:
    """If the answer for sets like these is open, says what is known and what would help."""
    verdict = answer.verdict(row.low, row.high, row.p)
    said = f"{row.claim}: {verdict} ({_effect(row)}).{_disagreement(row)}"
    if verdict != answer.UNTOLD:
        return said
    if (on_these := answer.verdict(row.these_low, row.these_high, row.these_p)) != answer.UNTOLD:
        span = answer.span(row.these_low, row.these_high, "+")
        said += f" On the average of just these sets: {on_these} ({span})."
    if row.sets_needed > 0:
        said += f" If the difference is real, about {row.sets_needed:.0f} sets would show it."
    return said + " More seeds may help." * (row.disagreement_p >= LEVEL)


def _effect(row: answer.Row) -> str:
    if pd.isna(row.effect):
        return "unknown, since fewer than two sets could test it"
    return f"{row.effect:+.3f}, {answer.span(row.low, row.high, '+')}"


def _disagreement(row: answer.Row) -> str:
    if pd.isna(row.disagreement_p):
        return ""
    if row.disagreement_p < LEVEL:
        return " The sets disagree by more than their luck explains, so look at each one."
    return " The sets do not clearly disagree."

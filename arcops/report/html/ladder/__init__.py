"""A ladder as a page."""

from arcops.ladder.advice import any_finished
from arcops.ladder.result import LadderResult, Leak, Rung
from arcops.report.html.charts import figure, histogram
from arcops.report.html.figures import recounted, shown, spelled
from arcops.report.html.ladder.closure import (
    agreement_figure,
    closure_section,
    ladder_size,
    outcomes_section,
    pins_section,
)
from arcops.report.html.ladder.flip_map import flips_section
from arcops.report.html.ladder.pairs import input_name, pair_content
from arcops.report.html.margins import Sighting, margins_section
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    aside,
    bullets,
    clipped,
    code,
    command,
    interval_detail,
    left_out,
    out_of,
    prompts_note,
    prose,
    section,
    sites_section,
    table,
    table_behind,
    tile,
)
from arcops.report.html.sides import card
from arcops.report.text.ladder import step_name
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_LEAKS_MAX = 20


def render(result: LadderResult, view: View) -> Article:
    first = result.rungs[0]
    model = f" on {shorten(result.conditions.model)}" if result.conditions.model else ""
    measured = any_finished(result) and first.agreement.decisions.n > 0
    figures = (
        section("What to close", None, bullets(map(prose, result.advice))) if result.advice else None,
        closure_section(result),
        outcomes_section(result),
        pins_section(result),
        flips_section(result, view) if first.flip_set else _endings(result),
        _margins(result) if first.flip_set else None,
        _cascade(first),
    )
    return Article(
        subject=f"Ladder · {shorten(result.target, 100)}{model} · {ladder_size(result)}",
        finding=(
            "" if result.complete else "Stopped early. ",
            _finding(result) if measured else "Nothing was measured",
        ),
        verdict=result.verdict,
        tiles=_tiles(result) if measured else (),
        sections=(
            _leaks(result, view) if result.leaks else None,
            *(figures if measured else ()),
            _failures(result) if result.failures else None,
            sites_section([(site.site, site.source, site.at) for site in result.sites]),
            section(
                "To measure it again",
                None,
                command(result.command),
                aside("The result and tapes went to ", code(result.folder), "."),
            ),
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _flip_count(result: LadderResult) -> Markup:
    return recounted(f"{len(result.rungs[0].flip_set):,}", "nonzero", [step.flips for step in result.steps])


def _finding(result: LadderResult) -> Child:
    first = result.rungs[0]
    if result.leaks:
        return f"Entropy goes round the door on {len(result.leaks):,} of {counted(len(result.inputs), 'input')}"
    agree = "Two runs decide alike ", agreement_figure(first), " of the time"
    # Reuse is a check and seldom a remedy, so the last rung is never the headline.
    if gains := [
        rung for rung in result.rungs[1:-1] if rung.changes["decisions"].measurable and rung.gain.estimate > 0
    ]:
        return agree, f", and closing {shorten(max(gains, key=lambda rung: rung.gain.estimate).name)} helps most"
    if first.flip_set:
        return agree, ", and ", _flip_count(result), f" of {counted(first.steps, 'step')} can flip"
    if first.outcome_pair:
        return agree, ", but can end differently"
    return (agree, ", and some crash or time out") if first.errors else agree


def _tiles(result: LadderResult) -> list[Markup]:
    first, last, accuracy = result.rungs[0], result.rungs[-1], result.rungs[0].accuracy
    check = "The leak check failed" if result.leaks else "No leak was seen"
    found = [tile("Agreement, all open", agreement_figure(first), interval_detail(first.agreement.decisions), "main")]
    if any(agreeing for agreeing, _ in last.pairs) or result.leaks:
        found.append(tile("Agreement, all closed", agreement_figure(last), check, "alert" if result.leaks else ""))
    if first.steps:
        mean = f"The mean step is {shown(first.step_stability)} stable"
        found.append(tile("Steps that flip", out_of(_flip_count(result), first.steps), mean))
    if accuracy:
        found.append(tile("Accuracy, all open", shown(accuracy.estimate), interval_detail(accuracy)))
    if first.errors:
        found.append(tile("Errors, all open", out_of(first.errors, first.runs), "Crashes and time-outs", "alert"))
    return found


def _leaks(result: LadderResult, view: View) -> Markup:
    cards = (
        card(tag("h3", f"Step '{shorten(leak.step)}'"), _leak_cause(leak, view), pair_content(result, leak.pair))
        for leak in result.leaks[:_LEAKS_MAX]
    )
    return section(
        "Runs that differ with every source closed",
        (
            "Something varies without passing the door. ",
            code("arcops lint"),
            " usually finds the line; check too for state kept in files.",
        ),
        *cards,
        left_out(len(result.leaks), _LEAKS_MAX),
        prompts_note(view) if any(leak.site for leak in result.leaks) else None,
    )


def _leak_cause(leak: Leak, view: View) -> Child:
    if leak.site is None:
        return None
    if view.prompts:  # The message quotes both requests.
        return tag("p.field", clipped(leak.message))
    path = (", in ", code(leak.path)) if leak.path else None
    return tag("p.field", "The runs first differ in the draw at ", code(leak.site), f" ({leak.at})", path, ".")


def _endings(result: LadderResult) -> Child:
    pair = result.rungs[0].outcome_pair
    title = "Two runs that decided alike and ended differently"
    return section(title, None, card(pair_content(result, pair))) if pair else None


def _margins(result: LadderResult) -> Child:
    steps = [
        Sighting(f"Input {each.input}, {step_name(each.step, each.occurrence)}", each.margin, each.rate)
        for each in result.steps
    ]
    band = result.rungs[0].margin_band
    lead: Child = "A band was not tried: it needs steps that flip in each half of the runs."
    if band and band.recall:
        lead = (
            f"A band set on half of the runs finds {band.found:,} of the {counted(band.flipping, 'step')} "
            "that flip in the other half (",
            recounted(shown(band.recall.estimate), "ratio", band.found, band.flipping),
            f"), from one run's margins. To do so it flags {band.flagged:,} of {counted(band.steps, 'step')}, ",
            recounted(shown(band.over_flagging, "number"), "ratio", band.flagged, band.flipping),
            " for each that flips.",
        )
    return margins_section(lead, steps, band.band if band else None)


def _cascade(rung: Rung) -> Child:
    cascade = rung.cascade
    if cascade.depth is None:
        return None
    later = {"prompts": cascade.later_prompts, "decisions": cascade.later_decisions}
    shares = " and ".join(f"{spelled(share)} of later {name}" for name, share in later.items() if share)
    return section(
        "How far a flip spreads",
        (
            "Two runs that diverge differ in ",
            recounted(shown(cascade.depth.estimate, "number"), "mean", cascade.depths),
            f" decisions ({interval_detail(cascade.depth, 'number')}).",
            shares and f" After the first flip, {shares} changed.",
        ),
        figure(
            histogram(dict(cascade.depths), "Decisions that differ (edit distance)", "Pairs of runs that diverged"),
            table_behind(("Decisions that differ", "Pairs"), cascade.depths),
        ),
    )


def _failures(result: LadderResult) -> Markup:
    rows = [
        (
            (code(each.error), each.tape and tag("small.under", clipped(each.tape))),
            input_name(result, each.input),
            each.runs,
        )
        for each in result.failures
    ]
    lead = "Over all rungs. Such a run agrees with no other."
    return section("Crashes and time-outs", lead, table(("Error", "First on input", "Runs"), rows, words=(0, 1)))

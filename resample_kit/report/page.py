"""Rendering report.html from a result, its model and its search details."""

from markupsafe import Markup

from resample_kit.model import Model
from resample_kit.report.curves import make_curve_charts, make_net_benefit_chart, make_period_charts
from resample_kit.report.details import SearchDetails
from resample_kit.report.effects import compute_column_effects
from resample_kit.report.templates import render_template
from resample_kit.results.run_result import RunResult

# They delimit the details, which can then be recovered if report.json is deleted.
DETAILS_START, DETAILS_END = "<!-- details -->", "<!-- /details -->"


def render_report(result: RunResult, model: Model, details: SearchDetails) -> str:
    """Return a self-contained page, which needs no other file, no script and no network."""
    details_html = details.html
    if details_html is None:
        details_html = render_template("details.html", result=result, details=details)
    details_markup = Markup(DETAILS_START + details_html + DETAILS_END)
    if result.operating_point is None or model.out_of_fold is None:
        return render_template("unvalidated.html", result=result, details_html=details_markup)
    return render_template(
        "page.html",
        result=result,
        curve_charts=make_curve_charts(model),
        net_benefit_chart=make_net_benefit_chart(model),
        effects=compute_column_effects(model),
        period_charts=make_period_charts(result),
        details_html=details_markup,
    )

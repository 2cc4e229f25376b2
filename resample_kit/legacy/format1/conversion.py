"""Conversion of format-1 objects, by way of the format-2 record of each.

Parameters that are annotated `Any` are placeholders, whose attributes have format 1's names.
"""

from contextlib import suppress
from dataclasses import replace
from math import inf, nan
from typing import Any

import numpy as np
import pandas as pd

from resample_kit.exceptions import InputError
from resample_kit.legacy.bytecode import replace_unusable_scorer
from resample_kit.legacy.format2.conversions import State
from resample_kit.legacy.format2.records import restore
from resample_kit.metrics.bootstrap import Estimate
from resample_kit.metrics.scoring import resolve_metric
from resample_kit.results.record import JSONObject
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.context import ParseContext
from resample_kit.schema.parsed_table import UNSEEN_CODE, ParsedTable
lazy from resample_kit.legacy.format1.journal import make_journal_entry
lazy from resample_kit.legacy.format1.model import Format1Model
lazy from resample_kit.plugins.configured import build_standalone_sampler

# Format 1 did not record the fraction of missing values. At this fraction, a column without any
# value is reported from seven rows on.
ASSUMED_MISSING_FRACTION = 0.5
# The defaults of the parameters of `SamplerSearchCV` that format 1 may lack.
SEARCH_DEFAULTS = {
    **dict.fromkeys(["params", "positive", "group", "time", "weight", "rule", "kinds"]),
    "monotone": None,
    **{"tune_classifier": False, "ensemble": 10, "nested": False},
    **{"timeout": None, "scheduler": None, "in_flight": 8},
}
# Format 1 has other classes under the remaining names of format 2. They are parts of a model or
# a search, and are converted with it.
UNCHANGED_CLASSES = (
    *("Boosting", "NeighborsClassifier", "RBFNetwork"),
    *("Estimate", "SMOTECU", "SharedNeighbors"),
)


def convert_object(name: str, instance: Any, result: JSONObject) -> object | None:
    """Return the current object for an instance of the class `name`, or None if it needs none."""
    state = dict(vars(instance))
    match name:
        case "Model":
            return _convert_model(instance, result)
        case "SamplerSearchCV":
            state = _convert_search_state(state)
        case "TableSampler":
            state["kinds"] = state["kinds"] and _convert_column_types(state["kinds"])
        case "ConfiguredSampler":
            state["params"] = state["params"] | _convert_strategies(state["params"])
            state["classes"] = None
        case "Template":
            if hasattr(prototype := state["original"], "get_params"):
                prototype.set_params(**_convert_strategies(prototype.get_params()))
        case "GISMOTE":
            state["ratio"] = None
        case _ if name not in UNCHANGED_CLASSES:
            return None
    return restore(name, state)


def _convert_strategies(params: dict[str, object]) -> dict[str, object]:
    """Return a replacement for each `sampling_strategy` in `params` that has class indices."""
    return {
        name: restore("SizesByPosition", {"sizes": value})
        for name, value in params.items()
        if name.endswith("sampling_strategy") and isinstance(value, dict)
    }


def _convert_column_types(column_types: dict[str, str]) -> dict[str, str]:
    """Format 1 did not use text columns, so they are optional in new data."""
    return {
        name: "ignored" if column_type == "text" else column_type
        for name, column_type in column_types.items()
    }


def _convert_model(model: Any, result: JSONObject) -> Format1Model:
    parsers = [_convert_parser(parser) for parser in model.schema.features]
    schema_state = {
        "kinds": _convert_column_types(model.schema.kinds),
        "features": parsers,
        "sparse_columns": None,
        "gap_shares": {parser.name: ASSUMED_MISSING_FRACTION for parser in parsers},
    }
    ensemble_state = {
        "encoder": _convert_encoder(model.encoder),
        "learners": model.classifiers,
        "blend": _convert_weights(model.blend, model.blend.for_probabilities),
        "deciding_blend": _convert_weights(model.blend, model.blend.for_decisions),
        "offsets": model.blend.offsets,
    }
    ensemble = restore("Format1Ensemble", ensemble_state)
    # A model did not store its positive class, which by default was the minority class.
    average_row = ParsedTable(np.full((1, len(parsers)), nan))
    rule_state = {
        "positive": int(ensemble.predict_log_probabilities(average_row).argmin()),
        "class_weights": np.ones((len(model.classes), 1)),
        **dict.fromkeys(["threshold", "goal", "nearest"]),
    }
    model_state = {
        "schema": restore("Schema", schema_state),
        "classes": model.classes,
        "ensemble": ensemble,
        "rule": restore("Rule", rule_state),
        "scoring": "g-mean",
        **dict.fromkeys(["held_out", "profile", "importances", "subgroups", "tradeoff"]),
    }
    converted = restore("Format1Model", model_state)
    _apply_result(converted, result)
    return converted


def _apply_result(model: Format1Model, result: JSONObject) -> None:
    """Set the positive class, metric and recorded scores of `model`, if `result` describes it."""
    labels = [str(label) for label in model.classes]
    if not result or labels != list(result["data"]["classes"]):
        return
    positive_label, score = result["data"]["positive"], result["score"]
    model.rule = replace(model.rule, positive_class=labels.index(positive_label))
    with suppress(InputError):  # a user's scorer, of which only the name is stored
        resolve_metric(score["metric"], model.classes, model.rule.positive_class)
        model.scoring = score["metric"]
    scores = result["metrics"] | result["per_class"][positive_label]
    model.recorded_scores = {name: Estimate(value, nan, nan) for name, value in scores.items()}
    model.recorded_scores[score["metric"]] = Estimate(
        score["estimate"], score["low"], score["high"]
    )


def _convert_parser(parser: Any) -> Any:
    unbounded_range = restore("Extent", {"low": -inf, "high": inf, "typical": 0.0})
    state = vars(parser) | {"extent": unbounded_range}
    match type(parser).__name__:
        case "Numbers":
            decimal_mark = parser.usual_decimal or parser.spelling.decimal
            state |= {"decimal": decimal_mark, "unit": parser.spelling.unit}
            return restore("Format1Numbers", state)
        case "Dates":
            return restore("Dates", state | {"first_year": 1969, "cyclic_only": False})
    return _convert_categorical_parser(parser.name, parser.codes)


def _convert_categorical_parser(name: str, code_by_category: dict[str, int]) -> CategoricalParser:
    """Return a parser of these categories, with the codes that the format-1 encoder expects."""
    categories = pd.Series(list(code_by_category), dtype=object)
    parser = CategoricalParser.fit(name, FactorizedColumn.from_column(categories), ParseContext())
    fitted_codes = parser.parse(categories, ParseContext()).astype(np.intp)
    format1_codes = np.full(parser.category_count, UNSEEN_CODE, dtype=parser.codes.dtype)
    format1_codes[fitted_codes] = list(code_by_category.values())
    return replace(parser, codes=format1_codes[parser.codes])


def _convert_encoder(encoder: Any) -> object:
    state = {
        "width": encoder.width,
        "sources": encoder._sources,
        "first_flag": encoder._flags.start,
        "fill": encoder._fill,
        "centre": encoder._centre,
        "scale": encoder._scale,
        "one_hots": [(block.source, block.start, block.slots) for block in encoder._one_hots],
    }
    return restore("Format1Encoder", state)


def _convert_weights(blend: Any, calibration: Any) -> object:
    return restore("Blend", vars(calibration) | {"members": blend.members, "shares": blend.shares})


def _convert_search_state(state: State) -> State:
    """Return the format-2 state of a search. Unlike `state`, it does not hold the training data."""
    state = SEARCH_DEFAULTS | state
    if (tuning := state.pop("_tuning", None)) is None:
        return state
    model, result = state["model_"], state["result_"]
    _apply_result(model, result)
    model.scoring = replace_unusable_scorer(state["scoring"])
    samplers = {
        name: build_standalone_sampler(
            tuning.plan.samplers[name].spec,
            best_trial["sampler_params"],
            best_trial["seed"],
            len(model.classes),
        )
        for name, summary in result["samplers"].items()
        if name != "none" and (best_trial := summary["best"])
    }
    return state | {
        "samplers_": samplers,
        "held_out_": None,
        "_details": None,
        "_journal": [make_journal_entry(trial, tuning.plan) for trial in tuning.trials],
    }

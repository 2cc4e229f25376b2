"""The columns about whose individual values a fitted model holds information."""

from resample_kit.ensemble.ensemble import Ensemble


def list_per_value_columns(ensemble: Ensemble) -> list[str]:
    """Return the columns for which `ensemble` has a statistic per value, or per term of a text.

    Binary columns are omitted, since they have one coefficient, like a number.
    """
    pipeline = ensemble.pipeline
    indices = {encoder.source_index for encoder in pipeline.text_encoders}
    for vocabulary in pipeline.target_encoder.vocabularies:
        indices.update(vocabulary.source_indices)
    if pipeline.matrix_encoder is not None:
        indices.update(pipeline.matrix_encoder.category_sources.tolist())
    if "columns" in ensemble.views:
        indices.update(pipeline.raw_indices[column] for column in pipeline.nominal_columns)
    names = [pipeline.schema.parsers[index].name for index in sorted(indices)]
    if alternative := getattr(ensemble, "alternative", None):
        names += list_per_value_columns(alternative)
    return list(dict.fromkeys(names))

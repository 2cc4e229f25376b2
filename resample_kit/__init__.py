"""Tune samplers for imbalanced classification, and estimate how much they improve a model."""

from resample_kit.legacy.redirects import install_redirects
lazy from resample_kit.comparison.grid import compare
lazy from resample_kit.comparison.result import Comparison
lazy from resample_kit.diagnostics import ResampleKitWarning
lazy from resample_kit.distillation.sampler import DistillationSampler
lazy from resample_kit.exceptions import InputError
lazy from resample_kit.io.reading import read_table
lazy from resample_kit.model_selection.file_sample import read_training_data
lazy from resample_kit.neighbors.shared import SharedNeighbors
lazy from resample_kit.plugins.hooks import hookimpl
lazy from resample_kit.plugins.specs import ClassifierSpec, DataShape, SamplerSpec
lazy from resample_kit.preprocessing.transformers import TableEncoder
lazy from resample_kit.report.plot import plot_samplers
lazy from resample_kit.resampling.column_info import ColumnInfo
lazy from resample_kit.resampling.table_sampler import TableSampler
lazy from resample_kit.runs.loading import load
lazy from resample_kit.samplers.gi_smote import GISMOTE
lazy from resample_kit.samplers.ratio import ClassRatio
lazy from resample_kit.samplers.smotecu import SMOTECU
lazy from resample_kit.search_cv.estimator import SamplerSearchCV
lazy from resample_kit.utils.fold_cache import shared_in_fold

__all__ = [
    "GISMOTE",
    "SMOTECU",
    "ClassRatio",
    "ClassifierSpec",
    "ColumnInfo",
    "Comparison",
    "DataShape",
    "DistillationSampler",
    "InputError",
    "ResampleKitWarning",
    "SamplerSearchCV",
    "SamplerSpec",
    "SharedNeighbors",
    "TableEncoder",
    "TableSampler",
    "compare",
    "hookimpl",
    "load",
    "plot_samplers",
    "read_table",
    "read_training_data",
    "shared_in_fold",
]

install_redirects()

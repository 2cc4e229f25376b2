"""The configuration of a search, and the search space that it resolves to on a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sklearn.pipeline import Pipeline

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, format_exception
from resample_kit.model_selection.folds import Folds
from resample_kit.model_selection.subsampling import estimate_encoded_width
from resample_kit.plugins.builtin_samplers import SMOTE_SPEC
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import SearchSpace, group_overrides_by_spec
from resample_kit.plugins.specs import NO_RESAMPLING, ClassifierSpec, DataShape, SamplerSpec, Spec
from resample_kit.search.candidate import Candidate, Params, drop_duplicates

# Under `auto`, samplers are tuned for kNN: it is fast, and the samplers' papers use it.
AUTO_REFERENCE_CLASSIFIER = "knn"


@dataclass(frozen=True)
class SearchConfig:
    """The requested samplers and classifiers, independent of any dataset."""

    samplers: list[SamplerSpec]
    reference: ClassifierSpec  # the classifier that the samplers are tuned for
    named_classifiers: list[ClassifierSpec]  # the user's explicit choice for the model
    portfolio: list[ClassifierSpec]  # empty except under `auto`
    tune_classifier: bool
    overrides: dict[str, Params]  # parameter overrides, by spec name

    @classmethod
    def from_arguments(
        cls,
        registry: Registry,
        samplers: object,
        estimator: object,
        tune_classifier: bool = False,
        params: Mapping[str, object] | None = None,
    ) -> SearchConfig:
        """Resolve the `SamplerSearchCV` parameters of the same names."""
        sampler_specs = registry.samplers.select_specs(samplers)
        is_auto = isinstance(estimator, str) and estimator.lower() == "auto"
        if is_auto and tune_classifier:
            raise InputError(
                f"{format_option('--tune-classifier', 'tune_classifier=True')} requires a named "
                f"classifier, such as {format_option('--classifier svm', 'estimator="svm"')}. "
                "Under 'auto', the model is selected from a portfolio with preset parameters."
            )
        if is_auto:
            classifier_specs = list(registry.classifiers.specs.values())
        else:
            classifier_specs = registry.classifiers.select_specs([estimator])
        spec_names = [spec.name for spec in (*classifier_specs, *sampler_specs)]
        overrides = group_overrides_by_spec(params or {}, spec_names)
        if is_auto:
            reference = registry.classifiers.specs[AUTO_REFERENCE_CLASSIFIER]
            # Overriding a parameter of a classifier outside the portfolio names that classifier.
            named_classifiers = [
                spec
                for spec in classifier_specs
                if overrides[spec.name] and not spec.by_default and spec.name != reference.name
            ]
            portfolio = [
                spec
                for spec in classifier_specs
                if spec.by_default and not spec.keeps_rows and spec.view != "raw"
            ]
        else:
            reference, named_classifiers, portfolio = classifier_specs[0], classifier_specs, []
        return cls(
            samplers=sampler_specs,
            reference=reference,
            named_classifiers=named_classifiers,
            portfolio=portfolio,
            tune_classifier=tune_classifier,
            overrides=overrides,
        )


@dataclass(frozen=True)
class ResolvedSearchSpace:
    """The samplers and classifiers that apply to a dataset, with their parameter ranges."""

    samplers: dict[str, SearchSpace[SamplerSpec]]
    classifiers: dict[str, SearchSpace[ClassifierSpec]]  # those of the model search
    reference: SearchSpace[ClassifierSpec]
    portfolio: list[Candidate]  # the model's candidates, before any tuning or resampling
    default_smote: SearchSpace[SamplerSpec]  # a baseline, even if it is not searched
    diagnostics: list[Diagnostic]

    @classmethod
    def from_config(
        cls, config: SearchConfig, sampler_shape: DataShape, model_shape: DataShape, row_count: int
    ) -> ResolvedSearchSpace:
        """Resolve `config` for the fold shapes of the two searches and the table's `row_count`."""
        samplers, sampler_diagnostics = _resolve_specs(
            config.samplers, config.overrides, sampler_shape, row_count, tuned=True
        )
        classifiers, classifier_diagnostics = _resolve_specs(
            [*config.portfolio, *config.named_classifiers],
            config.overrides,
            model_shape,
            model_shape.n_rows,
            tuned=config.tune_classifier,
        )
        reference = classifiers.get(config.reference.name) or SearchSpace.from_spec(
            config.reference, sampler_shape, config.overrides[config.reference.name], tuned=False
        )
        portfolio = [
            candidate
            for space in classifiers.values()
            for candidate in _list_initial_candidates(space.spec, config, model_shape)
        ]
        return cls(
            samplers=samplers,
            classifiers=classifiers,
            reference=reference,
            portfolio=drop_duplicates(portfolio),
            default_smote=SearchSpace.from_spec(SMOTE_SPEC, sampler_shape, {}, tuned=True),
            diagnostics=[*sampler_diagnostics, *classifier_diagnostics],
        )

    @property
    def is_auto(self) -> bool:
        return self.reference.name not in self.classifiers

    @property
    def all_samplers(self) -> dict[str, SearchSpace[SamplerSpec]]:
        return {self.default_smote.name: self.default_smote} | self.samplers

    @property
    def all_classifiers(self) -> dict[str, SearchSpace[ClassifierSpec]]:
        return {self.reference.name: self.reference} | self.classifiers

    @property
    def default_candidate(self) -> Candidate:
        """The reference classifier with its default parameters and no sampler."""
        for candidate in self.portfolio:
            if candidate.classifier == self.reference.name:
                return candidate
        return Candidate(NO_RESAMPLING, {}, self.reference.name, self.reference.default_params)

    def list_weighted_variants(self, candidate: Candidate) -> list[Candidate]:
        """Return `candidate` with class weights, if its classifier accepts them and has none."""
        space = self.all_classifiers[candidate.classifier]
        key, prototype = "class_weight", getattr(space.spec.factory, "prototype", None)
        if isinstance(prototype, Pipeline):
            final_name, _ = prototype.steps[-1]
            key = f"{final_name}__{key}"
        if (
            space.spec.has_parameter(key)
            and not space.spec.resolved_imbalance
            and key not in space.default_params
        ):
            return [candidate.with_classifier_params({key: "balanced"})]
        return []


def compute_data_shape(folds: Folds) -> DataShape:
    """Return the minimum training count of each class over `folds`, and the encoded width."""
    class_counts = folds.count_training_rows().min(axis=0)
    return DataShape(tuple(class_counts.tolist()), estimate_encoded_width(folds.dataset))


def _list_initial_candidates(
    spec: ClassifierSpec, config: SearchConfig, shape: DataShape
) -> list[Candidate]:
    overrides = config.overrides[spec.name]
    default_params = SearchSpace.from_spec(spec, shape, overrides, tuned=False).default_params
    overridden_params = {key: default_params[key] for key in overrides}
    starts: list[Params] = [{}]
    if spec not in config.named_classifiers:
        starts = spec.get_starts(shape) if spec.starts else starts
    elif config.tune_classifier:
        starts += spec.get_starts(shape)
    return [
        Candidate(NO_RESAMPLING, {}, spec.name, default_params | start | overridden_params)
        for start in starts
    ]


def _resolve_specs[SpecT: Spec](
    specs: Sequence[SpecT],
    overrides: Mapping[str, Params],
    shape: DataShape,
    row_count: int,
    *,
    tuned: bool,
) -> tuple[dict[str, SearchSpace[SpecT]], list[Diagnostic]]:
    """Return the search spaces of the applicable `specs`, and a diagnostic for each other spec."""
    spaces, diagnostics = {}, []
    for spec in specs:
        reason = spec.get_exclusion_reason(shape, row_count)
        try:
            if not reason:
                spaces[spec.name] = SearchSpace.from_spec(
                    spec, shape, overrides[spec.name], tuned=tuned
                )
        except InputError:
            raise
        except Exception as error:
            reason = f"its search space is invalid ({format_exception(error)})"
        if reason:
            message = f"{spec.name} is excluded from the search: {reason}."
            diagnostics.append(Diagnostic("excluded-spec", message, values={"name": spec.name}))
    if not spaces:
        raise InputError(" ".join([*map(str, diagnostics), "Choose another."]))
    return spaces, diagnostics

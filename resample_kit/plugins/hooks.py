"""The hooks that a plugin may implement."""

from collections.abc import Sequence

import pluggy

from resample_kit.plugins.specs import ClassifierSpec, SamplerSpec

PROJECT_NAME = "resample_kit"
HOOK_NAMES = ("resample_kit_samplers", "resample_kit_classifiers")

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)


@hookspec
def resample_kit_samplers() -> Sequence[SamplerSpec] | None:
    """Return the specs of the samplers that the plugin provides."""


@hookspec
def resample_kit_classifiers() -> Sequence[ClassifierSpec] | None:
    """Return the specs of the classifiers that the plugin provides."""

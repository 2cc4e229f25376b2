"""The installed versions of the libraries that determine a result."""

from collections.abc import Mapping
from importlib import metadata

LIBRARIES = (
    "resample-kit",
    "imbalanced-learn",
    "scikit-learn",
    "lightgbm",
    "optuna",
    "numpy",
    "scipy",
    "pandas",
)


def get_installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def format_changed_versions(stored_versions: Mapping[str, str | None]) -> str:
    """Return each package whose installed version is not its stored one, or "" if none is."""
    installed_versions = {package: get_installed_version(package) for package in stored_versions}
    return "; ".join(
        f"{package} {version} (here: {installed_versions[package] or 'not installed'})"
        for package, version in stored_versions.items()
        if installed_versions[package] != version
    )

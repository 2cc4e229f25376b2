import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from resample_kit.cli import cli

FIXTURES = Path(__file__).parent / "fixtures"


def extract_archive(name, tmp_path_factory):
    directory = tmp_path_factory.mktemp(name)
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def format1_directory(tmp_path_factory):
    return extract_archive("format-1", tmp_path_factory)


@pytest.fixture(scope="session")
def format2_directory(tmp_path_factory):
    return extract_archive("format-2", tmp_path_factory)


@pytest.fixture
def copy_fixture(tmp_path):
    """Return a function that copies a file or directory, so that a test may modify it."""

    def copy_path(source):
        return source.copy(tmp_path / source.name)

    return copy_path


@pytest.fixture(scope="session")
def run_command():
    """Return a function that runs a command, checks its exit code and returns its result."""

    def invoke_cli(*arguments, exit_code=0):
        result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_cli


@pytest.fixture(scope="session")
def read_files():
    """Return a function that returns the content of a directory's visible files, by name."""

    def read_directory(directory):
        return {path.name: path.read_bytes() for path in directory.glob("[!.]*") if path.is_file()}

    return read_directory

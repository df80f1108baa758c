"""Builds the wheel with maturin, and adds the runners that `axloom build` copies."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import loads
from pathlib import Path
from typing import Any

import maturin
from maturin import (  # noqa: F401
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

PACKAGE = Path(__file__).parent / "axloom"


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = " ".join(maturin.get_maturin_pep517_args(config_settings))
    has_mpi = re.search(r"\bmpi\b|--all-features", arguments) is not None
    profile = re.search(r"--profile[ =](\S+)", arguments)
    with _runners(has_mpi, profile[1] if profile else "release"):
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


@contextmanager
def _runners(has_mpi: bool, profile: str) -> Iterator[None]:
    # With both packages named, the extension finds its dependencies already built.
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    command += ["--package=axloom-cli", "--package=axloom-python", f"--profile={profile}"]
    command += ["--bin=axloom-runner", "--features=axloom-python/cuda"]
    command += ["--bin=axloom-runner-mpi", "--features=axloom-python/mpi"] if has_mpi else []
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    built = filter(None, (loads(line).get("executable") for line in lines))
    copies = [Path(shutil.copy(path, PACKAGE)) for path in built]
    try:
        yield
    finally:
        for copy in copies:
            copy.unlink()

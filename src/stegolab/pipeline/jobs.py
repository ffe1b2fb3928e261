"""The declarative description of a job: a function, its arguments, and the directory that it fills."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """A Snakemake rule. Profiles assign resources and groups by its name.

    Attributes:
        name: The rule name.
        is_local: Whether its jobs run on the submit host.
        has_temporary_output: Whether its jobs may fill `Runtime.TEMPORARY_DIRECTORY`.
    """

    name: str
    is_local: bool = False
    has_temporary_output: bool = False


class ResourceEstimate(NamedTuple):
    """A job's cost beyond process start-up. `training_seconds` is single-core time that a GPU can take over."""

    seconds: float = 0
    memory_mb: float = 0
    disk_mb: float = 0
    training_seconds: float = 0


class Call:
    """A function given as `module:name`, with keyword arguments. Planning hashes its code without importing it.

    Arguments are JSON values, and at any depth the classes of this module. The function receives a `Job` as its
    directory, and a nested `Call` as a `functools.partial`. Tuples arrive as lists.
    """

    def __init__(self, function: str, /, **arguments: Any) -> None:
        self.function, self.arguments = function, arguments


@dataclass(frozen=True)
class SourceFile:
    """An input file from outside the run. Its content is fingerprinted, not its path. The stage receives the path."""

    path: Path


@dataclass(frozen=True)
class Unhashed:
    """A value that the stage receives, but that is neither fingerprinted nor recorded."""

    value: Any


class Runtime(Enum):
    """Arguments that the runner supplies."""

    THREADS = auto()
    FINGERPRINT = auto()
    CHECKPOINT_PATH = auto()
    """A file that outlives a failed attempt, specific to the job's fingerprint."""
    TEMPORARY_DIRECTORY = auto()
    """An output directory that is deleted once all jobs that take it as `TemporaryOutput` have run."""


@dataclass(frozen=True, eq=False)
class Job:
    """One call of a stage.

    Attributes:
        rule: The name of a `Rule` that the preset declares.
        directory: The output directory under the results directory. It starts with the preset's name, is replaced as a
            whole, and so cannot contain another job's directory.
        stage: Called with the output directory as its first argument.
        estimate: The expected cost.
        modules: Modules that the stage loads by name, such as components, which its imports do not reveal.
        exports: Paths under the results directory that receive a copy of the output file with the same name.
        check: Validates the input data before the first job of a run that needs this job. Raises `InputError`.
    """

    rule: str
    directory: str
    stage: Call
    estimate: ResourceEstimate = ResourceEstimate(1, 300)  # noqa: RUF009 (immutable)
    modules: Sequence[str] = ()
    exports: Sequence[str] = ()
    check: Callable[[], object] | None = None


@dataclass(frozen=True)
class TemporaryOutput:
    """The `Runtime.TEMPORARY_DIRECTORY` of another job, as an argument."""

    job: Job


def format_path_segment(name: str) -> str:
    """Return `name` as one path segment that is valid in a Snakemake wildcard. Distinct names stay distinct."""
    segment = re.sub(r"[^\w.:+@-]+|^\.", "_", name)[:80]
    return segment if segment == name else f"{segment}{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"

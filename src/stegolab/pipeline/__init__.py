"""Jobs, their fingerprints and resource estimates, and the stages that they run. Snakemake only schedules them."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
WORKFLOW_DIRECTORY = _PACKAGE / "workflow" if (_PACKAGE / "workflow").is_dir() else _PACKAGE.parent.parent
"""The directory of the Snakefile: inside a wheel, or the checkout of an editable install."""
PUBLISHED_DIRECTORY = WORKFLOW_DIRECTORY / "config/published"

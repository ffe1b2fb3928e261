"""Run the job that the rule planned."""

import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock

from stegolab.pipeline.runner import run_process

has_gpu = bool(snakemake.resources.get("gpu") or snakemake.resources.get("gres"))
# Snakemake runs the ready jobs of a group concurrently, but a GPU job requests the memory of one training.
slurm_job_id = os.environ.get("SLURM_JOB_ID") if has_gpu else None
with FileLock(Path(gettempdir(), f"stegolab-{os.getuid()}-{slurm_job_id}.lock")) if slurm_job_id else nullcontext():
    run_process(snakemake.params.task, threads=snakemake.threads, has_gpu=has_gpu, log_path=Path(snakemake.log[0]))
for temporary_output in snakemake.output[1:]:  # Snakemake requires it of every job of the rule
    Path(temporary_output).mkdir(exist_ok=True)

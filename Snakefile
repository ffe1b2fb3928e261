from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/stages.smk"
include: "rules/targets.smk"
include: "rules/checks.smk"


report: "report/overview.rst"


rule all:
    default_target: True
    input:
        get_default_inputs,

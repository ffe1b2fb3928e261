# The post-deploy script beside this file adds the library and its dependencies, from pyproject.toml.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip

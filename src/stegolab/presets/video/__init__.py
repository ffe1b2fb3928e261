"""The video study.

`targets`, `reports`, `experiments`, `detectors`, `dataset` and `checks` plan it. The other modules run in its jobs.
"""

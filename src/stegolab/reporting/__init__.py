"""Metrics, confidence intervals, tables and figures."""

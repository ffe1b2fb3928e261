"""Samples with an identifier and a group: finding files, storing arrays, pairing with stegos, and splits."""

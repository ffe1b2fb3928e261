"""The general preset: grids of embedders x payloads x qualities x detectors x repeats on any images."""

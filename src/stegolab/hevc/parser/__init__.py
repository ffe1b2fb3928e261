"""A parser that turns the intra pictures of an HEVC stream into block maps, without reconstructing samples."""

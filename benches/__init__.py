"""Benchmarks of onepass beside its peers. See README.md in this folder."""

"""Pipelines, and opening and merging models."""

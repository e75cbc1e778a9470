"""Replaying and scoring logs."""

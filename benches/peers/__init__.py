"""Peers, and the ways to drive them. Every module here is loaded."""

"""What a run found, as attributes, text and a page."""

"""One module per family of work. Every module here is loaded."""

"""Users' arrays, records and logs, in the few forms that the core reads."""

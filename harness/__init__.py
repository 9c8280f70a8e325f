"""Suites, isolated runs, measurement, the result store and the claims' verdicts."""

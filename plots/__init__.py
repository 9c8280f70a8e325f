"""Figures and the report, made from a result folder's files alone."""

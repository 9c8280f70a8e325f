"""Seeded families, instance files, and the instances captured from real models."""

from .families import DEFAULT_FAMILY, FAMILIES, Family, find_family, generate
from .files import instance_files, model_files, read_instances, write_instance
from .instance import Instance

__all__ = [
    "DEFAULT_FAMILY",
    "FAMILIES",
    "Family",
    "Instance",
    "find_family",
    "generate",
    "instance_files",
    "model_files",
    "read_instances",
    "write_instance",
]

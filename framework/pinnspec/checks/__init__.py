"""Validates a problem's mathematics before training, and describes how each term was parsed."""

from pinnspec.checks.description import TermDescription, describe_terms
from pinnspec.checks.model import check_model_kind
from pinnspec.checks.suite import check

__all__ = ["TermDescription", "check", "check_model_kind", "describe_terms"]

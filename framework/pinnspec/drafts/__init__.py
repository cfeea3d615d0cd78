"""Specs that are being written: editing their text, checking them, and keeping them with their files."""

from pinnspec.checks import describe_terms
from pinnspec.drafts.draft import Draft
from pinnspec.drafts.files import (
    FileUse,
    SavePlan,
    get_packed_name,
    import_uploads,
    list_file_uses,
    list_spec_files,
    open_draft,
    pack_draft,
    plan_save,
)
from pinnspec.drafts.options import METHOD_KINDS, Option, find_swept_key, list_options, parse_value
from pinnspec.drafts.validation import DraftValidation, DraftValidator
from pinnspec.spec.examples import find_examples

__all__ = [
    "METHOD_KINDS",
    "Draft",
    "DraftValidation",
    "DraftValidator",
    "FileUse",
    "Option",
    "SavePlan",
    "describe_terms",
    "find_examples",
    "find_swept_key",
    "get_packed_name",
    "import_uploads",
    "list_file_uses",
    "list_options",
    "list_spec_files",
    "open_draft",
    "pack_draft",
    "parse_value",
    "plan_save",
]

"""The spec file's schema, and a parser that keeps source line numbers."""

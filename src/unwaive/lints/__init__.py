"""Lint rules. Each gives diagnostics; none prints or edits."""

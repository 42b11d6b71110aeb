"""Follows what importing a module would do, as far as the source shows it. No project code is ever run."""

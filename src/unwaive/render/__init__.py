"""Results as text, JSON, Markdown and HTML. Nothing here prints.

Every JSON key is spelled out, as scripts depend on it.
"""

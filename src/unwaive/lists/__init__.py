"""Waiver files: parse, match and edit. Nothing here touches the disk."""

"""Stored outcomes in, a judgement of each waiver out."""

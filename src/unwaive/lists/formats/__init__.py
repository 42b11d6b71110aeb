"""The kinds of list: how each is read and written, and what it can hold."""

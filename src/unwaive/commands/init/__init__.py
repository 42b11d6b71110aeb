"""`init`: works out a project's settings from what is in its folder, and writes its workflows."""

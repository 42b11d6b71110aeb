"""What any program needs: files, git, caches, patterns, errors and wording."""

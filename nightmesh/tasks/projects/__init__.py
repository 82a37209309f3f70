"""Working out how a repository's dependencies are installed and its tests are run. One module for each language."""

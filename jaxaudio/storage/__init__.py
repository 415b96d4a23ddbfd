"""Everything that is kept on disk: written whole or not at all, and checked when it is opened."""

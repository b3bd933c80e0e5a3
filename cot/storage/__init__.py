"""Everything on disk: atomic writes, output directories, CSV, downloads and migrations."""

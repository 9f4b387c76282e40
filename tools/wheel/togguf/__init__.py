"""The package holds no library: see __main__.py."""

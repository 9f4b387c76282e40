"""The parts of check_families.py."""

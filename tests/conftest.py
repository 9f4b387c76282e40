"""Loads the shared fixtures, and leaves out the cases that can't apply to the build under test."""

from support import SANITIZED

pytest_plugins = ["served"]


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if SANITIZED and item.get_closest_marker("no_sanitizers")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]

def pytest_itemcollected(item):
    """All that is in this folder runs with the slow tests of the others."""
    item.add_marker("slow")

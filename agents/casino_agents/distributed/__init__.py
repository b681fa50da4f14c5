"""The workers of one run: processes that go in step, on one machine or on several."""

"""Casino in the forms that other libraries expect. See docs/libraries.md."""

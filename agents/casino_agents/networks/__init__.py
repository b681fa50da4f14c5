"""Neural networks that play from observations and masks, and the files that hold them."""

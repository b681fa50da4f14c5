"""Reviews: what each move of some games cost, in the eyes of a judge."""

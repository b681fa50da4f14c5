"""Running units of work: here, in other processes or on a Ray cluster."""

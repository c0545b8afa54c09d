"""The controller: takes each case from its proposal to exactly one ending, by the least expected loss."""

"""Each takes one observation in `update` and returns the alarms that are due. None places a hold."""
